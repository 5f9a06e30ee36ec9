// Level Zero's devices, and the questions about their capacity.

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "support/base/error.hpp"
#include "tracer/hooks/level_zero/hooks.hpp"

namespace plimsoll::tracer::level_zero {
namespace {

/// Handles of devices last as long as the process.
struct KnownDevices {
  std::mutex mutex;
  /// These are the whole devices, in the order in which the process has met them.
  std::vector<Handle> listed;
  std::map<Handle, Handle> parents;
  std::map<Handle, BudgetedDevice> used;
  Handle first_used = nullptr;

  // These two need the mutex.
  int ordinal_of(Handle whole) {
    if (std::ranges::find(listed, whole) == listed.end()) listed.push_back(whole);
    return static_cast<int>(std::ranges::find(listed, whole) - listed.begin());
  }
  [[nodiscard]] Handle whole_of(Handle device) const {
    while (parents.contains(device)) device = parents.at(device);
    return device;
  }
};
constexpr auto* known_devices = never_destroyed<KnownDevices>;

struct Card {
  std::string id;
  std::string product;
  Size total_bytes = 0;
};

std::optional<Card> examine(Handle device) {
  DeviceProperties properties;
  Uint count = 0;
  if (real::device_properties(device, &properties) != success) return std::nullopt;
  Card card{properties.uuid != detail::CardUuid{} ? detail::card_with_uuid(properties.uuid) : "",
            properties.name.data()};
  real::memory_properties(device, &count, nullptr);
  std::vector<MemoryProperties> memories(count);
  real::memory_properties(device, &count, memories.data());
  for (const MemoryProperties& memory : memories) card.total_bytes += memory.total_bytes;
  return card;
}

/// Only Sysman knows how much memory is free, so a budget of "free" is the whole card.
std::optional<Size> budget_bytes_of(Handle device) {
  if (!run_settings().has_budget()) return std::nullopt;
  std::unique_lock lock{known_devices().mutex};
  Handle whole = known_devices().whole_of(device);
  lock.unlock();
  const auto card = examine(whole);
  const BudgetCounter* budget =
      card ? BudgetCounter::of_card(card->id, card->total_bytes, [&] { return card->total_bytes; }) : nullptr;
  return budget != nullptr ? budget->limit_bytes() : std::nullopt;
}

using Listing = Status (*)(Handle, Uint*, Handle*);

/// A program may get its devices from SYCL, so this sees every call.
template <bool AreParts>
Status list_devices(Listing target, Handle owner, Uint* count, Handle* devices) {
  const Status status = target(owner, count, devices);
  if (status != success || devices == nullptr || !is_traced()) return status;
  detail::attempt([&] {
    const std::lock_guard lock{known_devices().mutex};
    for (Handle device : std::span{devices, *count}) {
      if (!AreParts) known_devices().ordinal_of(device);
      if (AreParts && device != owner) known_devices().parents.emplace(device, owner);
    }
  });
  return status;
}

Status answer_largest_block(const Next& next, Handle device, DeviceProperties* properties) {
  // A program that checks the cap first would refuse a block that host memory could have served.
  if (next() != success || run_settings().overflows) return next.result();
  properties->largest_block_bytes =
      std::min(properties->largest_block_bytes, budget_bytes_of(device).value_or(SIZE_MAX));
  return success;
}

Status answer_totals(const Next& next, Handle device, const Uint* count, MemoryProperties* memories) {
  if (next() != success || memories == nullptr) return next.result();
  const Size share_bytes = budget_bytes_of(device).value_or(SIZE_MAX) / std::max(*count, 1U);
  for (MemoryProperties& memory : std::span{memories, *count})
    memory.total_bytes = std::min(memory.total_bytes, share_bytes);
  return success;
}

}  // namespace

const BudgetedDevice* find_device(Handle device) {
  KnownDevices& known = known_devices();
  std::unique_lock lock{known.mutex};
  if (device == nullptr) device = known.first_used;
  if (device == nullptr && known.listed.empty()) return nullptr;
  device = device == nullptr ? known.listed.front() : known.whole_of(device);
  if (const auto found = known.used.find(device); found != known.used.end()) return &found->second;
  const int ordinal = known.ordinal_of(device);
  lock.unlock();

  const auto card = examine(device);
  if (!card) return nullptr;
  const std::uint64_t number = device_number(fmt::format("level_zero:{}", ordinal), card->product,
                                             card->total_bytes, detail::device_traits::recorded);
  BudgetCounter& budget = BudgetCounter::of_device(number, card->id, card->total_bytes, card->total_bytes);
  lock.lock();
  if (known.first_used == nullptr) known.first_used = device;
  return &known.used.try_emplace(device, BudgetedDevice{number, ordinal, &budget}).first->second;
}

bool has_used_a_device() {
  const std::lock_guard lock{known_devices().mutex};
  return known_devices().first_used != nullptr;
}

PLIMSOLL_ZE_HOOK(zeDeviceGet, list_devices<false>);
PLIMSOLL_ZE_HOOK(zeDeviceGetSubDevices, list_devices<true>);
PLIMSOLL_ZE_HOOK(zeDeviceGetProperties, answer_largest_block);
PLIMSOLL_ZE_HOOK(zeDeviceGetMemoryProperties, answer_totals);

}  // namespace plimsoll::tracer::level_zero
