#include "library/transfer/locator.hpp"

#include <algorithm>

#include "library/transfer/shared_memory.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

const std::vector<std::shared_ptr<DeviceCore>>& Locator::devices() {
  if (devices_.empty()) devices_ = DeviceCore::all();
  return devices_;
}

std::optional<Locator::Known> Locator::find_ours(Address address) {
  const auto known = [](DeviceCore& device, const Chunk& chunk) {
    return Known{chunk.range, {&device, chunk.kind.memory == MemoryKind::pinned}};
  };
  if (const auto chunk = own_device_.driver().allocations().find(address)) return known(own_device_, *chunk);
  for (const auto& device : devices()) {
    const auto chunk =
        device.get() != &own_device_ ? device->driver().allocations().find(address) : std::nullopt;
    if (!chunk) continue;
    const auto shared = chunk->holds_pages ? SharedMemory::find(address) : nullptr;
    if (!shared) return known(*device, *chunk);
    return Known{chunk->range, {device.get(), true}, shared->host_pages() - chunk->range.address};
  }
  return std::nullopt;
}

Place Locator::classify_foreign(Address address) {
  DeviceCore* owner = &own_device_;
  ForeignMemory memory = own_device_.driver().classify(address);
  bool is_of_some_device = memory == ForeignMemory::other_device;
  const auto is_settled = [&] { return memory == ForeignMemory::device || memory == ForeignMemory::pinned; };
  for (const auto& device : devices()) {
    if (is_settled()) break;
    if (device.get() == &own_device_) continue;
    owner = device.get();
    memory = owner->driver().classify(address);
    is_of_some_device = is_of_some_device || memory == ForeignMemory::other_device;
  }
  if (is_settled()) return {owner, memory == ForeignMemory::pinned};
  if (is_of_some_device)
    fail(ErrorCode::invalid_argument, "{:#x} is memory of a device that is not open: open it first", address);
  return {};
}

Place Locator::locate(Address& address, std::size_t bytes) {
  if (address == 0) fail(ErrorCode::invalid_argument, "one end of a transfer of {} bytes is null", bytes);
  auto* known =
      std::ranges::find_if(recent_, [&](const Known& each) { return each.range.contains(address); });
  if (known == recent_.end()) {
    const auto found = find_ours(address);
    if (!found) return classify_foreign(address);
    known = &(recent_[next_++ % recent_.size()] = *found);
  }
  if (bytes > known->range.end() - address) {
    fail(ErrorCode::invalid_argument, "a transfer of {} bytes at {:#x} runs past the end of its memory on {}",
         bytes, address, known->place.device->driver().info().name);
  }
  address += known->shift;
  return known->place;
}

}  // namespace plimsoll::detail
