#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "tracer/memory/traced_block.hpp"
#include "tracer/work/queues/runtime.hpp"

namespace plimsoll::tracer::queues {

struct Device : BudgetedDevice {
  Handle handle;
  std::size_t total_bytes;
  bool reports_free_bytes;
};

template <class Rank>
std::vector<Handle> in_order_of_rank(const std::multimap<Rank, Handle>& ranked) {
  std::vector<Handle> devices;
  devices.reserve(ranked.size());
  for (const auto& [rank, device] : ranked) devices.push_back(device);
  return devices;
}

enum class Capacity : std::uint8_t { total, free, largest_block };

/// The devices that the program has used. Each lasts as long as the process. Thread-safe.
class Devices {
 public:
  explicit Devices(const Runtime& runtime) noexcept : runtime_{runtime} {}

  /// A part of a device counts as the whole. Null if the runtime does not know the handle.
  const Device* find(Handle device);
  /// The first of a context's devices stands for all, as the runtime chooses where its memory lies.
  const Device* of_context(Handle context) { return find(runtime_.context_devices.first_handle(context)); }
  std::vector<BudgetedDevice> all_of_context(Handle context);

  /// The most that the program should be told, or nothing if the driver's answer stands.
  std::optional<std::size_t> ceiling(Handle device, Capacity capacity);

 private:
  Device describe(Handle device);

  const Runtime& runtime_;
  std::mutex mutex_;
  std::map<Handle, Device> known_;
  std::size_t unlisted_count_ = 0;
};

}  // namespace plimsoll::tracer::queues
