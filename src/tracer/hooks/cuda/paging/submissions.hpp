#pragma once

#include <functional>

#include "tracer/hooks/cuda/paging/arguments.hpp"
#include "tracer/hooks/cuda/paging/pagers.hpp"

/// How the pagers learn of the program's commands. `handle` is the stream as the program names it.
namespace plimsoll::tracer::cuda {

/// Whether there is a pager, and the stream is not capturing.
inline bool is_shown_to_pagers(const Next& next, cu::Handle handle) {
  return pagers::exist() && !tracker().is_captured(next, tracker().stream_of(next, handle));
}

/// Shows the command to each pager, and then calls `submit`. It times the command if one of them asks.
Status show_and_submit(const Next& next, cu::Handle handle, const detail::Submission& submission,
                       const std::function<Status()>& submit);

/// Call before a context ends, as its kernels and the events that time its commands go with it.
void forget_kernels_and_timings();

}  // namespace plimsoll::tracer::cuda
