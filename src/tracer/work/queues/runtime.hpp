#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// What the tracer knows of a runtime whose objects are counted handles and whose commands give events.
/// OpenCL and the Unified Runtime below SYCL are both of this kind, and differ only in how their calls are
/// caught.
///
/// A runtime may run the program's callbacks, and so the hooks, from any thread and while it holds its own
/// locks. So no lock that a hook waits for is held during a call into the runtime, except Queue's for
/// polling.
namespace plimsoll::tracer::queues {

using Handle = void*;

/// One property of a kind of handle. The answer is zero or empty if the runtime has none.
struct InfoQuery {
  std::int32_t (*query)(Handle, std::uint32_t, std::size_t, void*, std::size_t*) = nullptr;
  std::uint32_t what = 0;

  template <class Value>
  [[nodiscard]] Value value(Handle handle, Value otherwise = {}) const noexcept {
    Value answer{};
    const bool is_known =
        query != nullptr && query(handle, what, sizeof answer, static_cast<void*>(&answer), nullptr) == 0;
    return is_known ? answer : otherwise;
  }
  [[nodiscard]] std::string text(Handle handle) const;
  [[nodiscard]] Handle first_handle(Handle handle) const;
  [[nodiscard]] std::vector<Handle> handles(Handle handle) const;
};

enum class Progress : std::uint8_t { unfinished, finished, out_of_memory };

struct Runtime {
  /// The names of its devices start with this.
  std::string_view family;

  InfoQuery platform_name, platform_version;
  InfoQuery device_name, device_version, driver_version, device_platform, device_parent;
  InfoQuery device_total_bytes, device_free_bytes;
  InfoQuery context_devices, queue_context, queue_device, kernel_name, image_element_bytes;

  /// Only SYCL has it, where some libraries run on the processor through host tasks.
  bool (*is_processor)(Handle device) = nullptr;

  /// Whether the device's back end reuses a released event before its command has finished. OpenCL does not.
  bool (*reuses_events)(Handle device) = nullptr;

  /// Its lowest bit is set for a queue that is out of order. Without it, every queue is taken to be.
  InfoQuery queue_flags;

  /// Lists them in the order of `plimsoll devices`.
  std::vector<Handle> (*list_devices)();
  /// Names the card as support/abi/card.hpp says.
  std::string (*card_of)(Handle device);
  Progress (*progress_of)(Handle event);
  std::int32_t (*retain_event)(Handle);
  std::int32_t (*release_event)(Handle);
  std::int32_t (*wait)(std::uint32_t, const Handle*);
  std::int32_t (*flush)(Handle queue);
};

}  // namespace plimsoll::tracer::queues
