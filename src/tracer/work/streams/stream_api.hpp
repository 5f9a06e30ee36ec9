#pragma once

#include <string>

#include "support/abi/cuda_abi.hpp"
#include "tracer/interpose/hook.hpp"

namespace plimsoll::tracer {

namespace cu = detail::cu;

struct TracedDevice {
  int ordinal = 0;
  /// Events name the device by this number.
  std::uint64_t number = 0;
};

struct MemoryFigures {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

/// What the tracker needs of libcuda, or of a library that is like it.
struct StreamApi {
  std::string_view family;
  /// The bits of support/trace/device_traits.hpp.
  std::uint64_t device_traits;
  /// Returns null if the thread has none. Without contexts, it gives a handle that stands for the current
  /// device.
  cu::Handle (*current_context)();
  void (*record_versions)();
  std::string (*card_of)(int ordinal);
  /// The library's handle for the legacy stream.
  std::uintptr_t legacy_stream;

  const Import<Status(cu::Device*)>& current_ordinal;
  const Import<Status(char*, int, cu::Device)>& device_name;
  const Import<Status(std::size_t*, cu::Device)>& device_total;
  const Import<Status(std::size_t*, std::size_t*)>& memory_info;
  const Import<Status(cu::Handle*, unsigned)>& event_create;
  const Import<Status(cu::Handle)>& event_destroy;
  const Import<Status(cu::Handle, cu::Handle)>& event_record;
  const Import<Status(cu::Handle)>& event_query;
  const Import<Status(cu::Handle, int*)>& is_capturing;
  const Import<Status(int*)>& exchange_capture_mode;
  /// These are null unless the library keeps a last error for each thread.
  const Import<Status()>* peek_error = nullptr;
  const Import<Status()>* take_error = nullptr;
  /// If it is there, it is called once a device has its budget.
  void (*on_first_request)(TracedDevice) = nullptr;
  /// It is null unless the run may hold free memory on these devices. It returns false if there is no heap.
  bool (*trim_heaps)() = nullptr;
  /// If it is there, it takes the place of event_query. ROCm's query looks at the stream that recorded the
  /// event: it ruins a capture that has begun there, and reads the stream even after its destruction.
  const Import<Status(float*, cu::Handle, cu::Handle)>* event_elapsed = nullptr;

  Status create_marker(cu::Handle* event) const {
    return event_create(event, event_elapsed != nullptr ? 0 : cu::event_disable_timing);
  }
  Status query_marker(cu::Handle event) const {
    float milliseconds = 0;
    return event_elapsed != nullptr ? (*event_elapsed)(&milliseconds, event, event) : event_query(event);
  }
};

/// For a scope, this thread's calls neither ruin a capture on another stream nor leave an error for the
/// program to find.
class HiddenCalls {
 public:
  explicit HiddenCalls(const StreamApi& api)
      : api_{api},
        clears_error_{api.peek_error != nullptr && (*api.peek_error)() == cu::success},
        is_relaxed_{api.exchange_capture_mode(&mode_) == cu::success} {}
  HiddenCalls(const HiddenCalls&) = delete;
  HiddenCalls& operator=(const HiddenCalls&) = delete;
  ~HiddenCalls() {
    if (is_relaxed_) api_.exchange_capture_mode(&mode_);
    if (clears_error_) (*api_.take_error)();
  }

 private:
  const StreamApi& api_;
  int mode_ = cu::capture_mode_relaxed;
  bool clears_error_;
  bool is_relaxed_;
};

}  // namespace plimsoll::tracer
