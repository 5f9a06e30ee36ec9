#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tracer/hooks/cuda/hooks.hpp"

namespace plimsoll::tracer::cuda {

/// Makes a context current for a scope.
class InContext {
 public:
  explicit InContext(cu::Handle context)
      : is_pushed_{context != tracker().api.current_context() && real::context_push(context) == cu::success} {
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    cu::Handle popped = nullptr;
    if (is_pushed_) real::context_pop(&popped);
  }

 private:
  bool is_pushed_;
};

struct DestroyEvent {
  void operator()(cu::Handle event) const { real::event_destroy(event); }
};
using OwnedEvent = std::unique_ptr<void, DestroyEvent>;

/// The event belongs to the current context.
OwnedEvent make_event();

inline std::string name_of_device(cu::Device device) { return "cuda:" + std::to_string(device); }

/// Returns null if the device has none now.
cu::Handle active_primary_context(cu::Device device);
/// The context that the thread's allocations belong to. For a green context that is the primary one, which
/// outlives it, and whose events and waits cover all its green contexts.
cu::Handle owning_context();

/// An event behind all of the context's work so far. Null while the context captures, before CUDA 12.5, and
/// after an error that has ended its work.
OwnedEvent mark_context(cu::Handle context);
/// Waits for that work. Nothing while the context captures, as a wait would ruin the capture.
std::optional<Status> wait_for_context(cu::Handle context);

}  // namespace plimsoll::tracer::cuda
