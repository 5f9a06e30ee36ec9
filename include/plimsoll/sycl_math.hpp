#pragma once

#include <plimsoll/math.hpp>
#include <plimsoll/sycl.hpp>
#include <vector>

namespace plimsoll::math {

/// Queues the operation behind the events, and returns the event of its end.
///
/// In an out-of-order queue it waits for nothing else, and holds nothing else back, if its operands are not
/// Buffers and it takes no workspace from the heap. The caller then orders runs that share a workspace.
/// Otherwise it takes a place in the stream, as Operation::run does. The runs of one FFT always follow
/// each other. A wait for the event does not throw what a check has found: see Checks.
inline sycl::event run(Operation& operation, const Stream& stream, const Arguments& arguments,
                       std::vector<sycl::event> after = {}, const Workspace& workspace = {}) {
  operation.run_with_events(stream, arguments, workspace, &after);
  if (after.size() == 1) return after[0];
  // It had nothing to do.
  return queue_of(stream).submit([&](sycl::handler& group) { group.depends_on(after); });
}

}  // namespace plimsoll::math
