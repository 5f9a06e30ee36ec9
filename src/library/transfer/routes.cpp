#include "library/transfer/routes.hpp"

#include <algorithm>
#include <deque>

#include "library/driver/host/host_copy.hpp"
#include "library/driver/peers.hpp"
#include "library/transfer/packer.hpp"
#include "library/transfer/shared_memory.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

enum class Direction : std::uint8_t { to_device, from_device };

/// Above this a copy engine does as well as a kernel, and leaves the cores free.
constexpr std::size_t largest_gathered_bytes = std::size_t{256} << 10U;
constexpr std::size_t fewest_gathered = 4;
/// Up to here the driver's own staging is faster than a hand-over to the host.
constexpr std::size_t largest_unstaged_bytes = std::size_t{1} << 20U;

/// The driver must reach both ends in stream order.
void copy_directly(const DeviceStream& stream, std::span<const Copy> copies) {
  const auto is_small = [](const Copy& copy) {
    return copy.count == 1 && copy.bytes <= largest_gathered_bytes;
  };
  std::vector<Copy> small;
  if (copies.size() >= fewest_gathered) std::ranges::copy_if(copies, std::back_inserter(small), is_small);
  const bool is_gathered =
      small.size() >= fewest_gathered && stream.driver().gather(stream.ref.handle, small);
  for (const Copy& copy : copies) {
    if (!is_gathered || !is_small(copy)) stream.driver().copy(stream.ref.handle, copy);
  }
}

void copy_in_task(const DeviceStream& stream, std::vector<Copy> copies, Cache cache = Cache::bypass) {
  stream.driver().enqueue(stream.ref.handle,
                          [list = std::move(copies), cache] { copy_on_host(list, cache); });
}

/// Each slab has a stream, on which the host and the device take turns. So the host fills or empties one slab
/// while the device works on another, and the caller waits for neither.
void copy_through_slabs(const DeviceStream& stream, std::span<const Copy> copies, Direction direction) {
  Packer packer{copies,
                direction == Direction::to_device ? Packer::AlignWith::target : Packer::AlignWith::source};
  const std::size_t slab_count = stream.is_capturing() ? 1 : packer.slab_count();
  const Staging slabs{stream, slab_count * packer.slab_bytes()};
  std::deque<SideStream> side_streams;
  while (side_streams.size() + 1 < slab_count) side_streams.emplace_back(stream.device, stream);
  for (std::size_t slab = 0; !packer.is_done(); slab = (slab + 1) % slab_count) {
    const DeviceStream& its = slab == 0 ? stream : side_streams[slab - 1].stream();
    auto [into_slab, out_of_slab] = packer.next(slabs.address() + (slab * packer.slab_bytes()));
    if (direction == Direction::to_device) {
      copy_in_task(its, std::move(into_slab), Cache::keep);
      copy_directly(its, out_of_slab);
    } else {
      copy_directly(its, into_slab);
      copy_in_task(its, std::move(out_of_slab));
    }
  }
  for (SideStream& side_stream : side_streams) side_stream.join();
}

/// Tells whether a copy of ordinary memory is best left to the driver. On an idle stream, a copy that runs
/// during the call is in stream order.
bool is_due_now(const DeviceStream& stream, std::span<const Copy> copies) {
  Driver& driver = stream.driver();
  if (stream.is_capturing()) return false;
  if (driver.capabilities().waits_side_by_side) {
    return copies.size() == 1 && copies.front().total_bytes() <= largest_unstaged_bytes &&
           driver.is_idle(stream.ref.handle);
  }
  if (driver.is_idle(stream.ref.handle)) return true;
  // Here the tasks of staging would wait behind any task of the program's, on whatever stream. To avoid that
  // is worth a slower copy, and a moment for the stream to catch up.
  const auto fence = driver.make_fence();
  fence->record(stream.ref.handle);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds{200};
  for (bool is_late = false; !fence->is_done(); is_late = std::chrono::steady_clock::now() > deadline) {
    if (is_late) return false;
  }
  return true;
}

/// Copies between the stream's device and `host`. It returns true if the bytes were staged.
bool copy_with_host(const DeviceStream& stream, Place host, std::span<const Copy> copies,
                    Direction direction) {
  Driver& driver = stream.driver();
  const Address first = direction == Direction::to_device ? copies.front().from : copies.front().to;
  const bool is_pinned = host.is_pinned && (&host.device->driver() == &driver ||
                                            driver.classify(first) == ForeignMemory::pinned);
  const bool is_direct =
      is_pinned || driver.capabilities().orders_pageable_copies || is_due_now(stream, copies);
  if (is_direct) {
    copy_directly(stream, copies);
  } else {
    copy_through_slabs(stream, copies, direction);
  }
  return !is_direct;
}

/// Copies between devices that cannot reach each other. Each slab has a stream on either.
void relay(const DeviceStream& main, DeviceCore& to, DeviceCore& from, std::span<const Copy> copies) {
  if (main.is_capturing())
    fail(ErrorCode::unsupported, "a graph cannot capture a copy from {} to {}", from.driver().info().name,
         to.driver().info().name);
  // The slabs are of a device that needs pinned memory, and if possible of the stream's, which reuses them at
  // once.
  const auto rank = [&](const DeviceCore& end) {
    return std::pair{!end.driver().capabilities().orders_pageable_copies, &end == &main.device};
  };
  DeviceCore& host = rank(to) > rank(from) ? to : from;
  work_on(host, main, [&](const DeviceStream& stream) {
    Packer packer{copies, Packer::AlignWith::target};
    const Staging slabs{stream, packer.slab_count() * packer.slab_bytes()};
    std::deque<SideStream> readers;
    std::deque<SideStream> writers;
    while (readers.size() < packer.slab_count()) {
      readers.emplace_back(from, stream);
      writers.emplace_back(to, stream);
    }
    for (std::size_t load = 0; !packer.is_done(); ++load) {
      const std::size_t slab = load % packer.slab_count();
      const DeviceStream& reader = readers[slab].stream();
      const DeviceStream& writer = writers[slab].stream();
      const auto [into_slab, out_of_slab] = packer.next(slabs.address() + (slab * packer.slab_bytes()));
      if (load != slab) reader.wait_for(writer);
      copy_with_host(reader, {&host, true}, into_slab, Direction::from_device);
      writer.wait_for(reader);
      copy_with_host(writer, {&host, true}, out_of_slab, Direction::to_device);
    }
    for (SideStream& side_stream : readers) side_stream.join();
    for (SideStream& side_stream : writers) side_stream.join();
  });
}

Route copy_between_devices(const DeviceStream& main, DeviceCore& to, DeviceCore& from,
                           std::span<const Copy> copies) {
  const bool pulls = &main.driver() == &to.driver();
  if (!try_to_connect((pulls ? to : from).driver(), (pulls ? from : to).driver())) {
    relay(main, to, from, copies);
    return Route::relayed;
  }
  work_on(pulls ? to : from, main, [&](const DeviceStream& stream) {
    for (const Copy& copy : copies)
      stream.driver().peers()->copy_with_peer(stream.ref.handle, copy, to.driver(), from.driver());
  });
  return Route::peer;
}

}  // namespace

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
  known->place.device->sleepers().refuse_if_asleep({address, bytes});
  address += known->shift;
  return known->place;
}

Route copy_by_best_route(const DeviceStream& stream, Place to, Place from, std::span<const Copy> copies) {
  const bool is_within =
      to.is_on_device() && from.is_on_device() && &to.device->driver() == &from.device->driver();
  const auto is_on_streams_device = [&](Place place) {
    return place.is_on_device() && &place.device->driver() == &stream.driver();
  };
  if (to.host_reaches() && from.host_reaches()) {
    // A runtime's own copy is far cheaper than its tasks. The host's own driver reaches all that the host
    // does, and may do a lone copy at once.
    const Capabilities& can = stream.driver().capabilities();
    if (((is_on_streams_device(to) || is_on_streams_device(from)) && can.orders_pageable_copies) ||
        (can.runs_host_code && copies.size() == 1)) {
      copy_directly(stream, copies);
    } else {
      copy_in_task(stream, {copies.begin(), copies.end()});
    }
    return is_within ? Route::within_device : Route::host;
  }
  if (is_within) {
    work_on(*to.device, stream, [&](const DeviceStream& its) { copy_directly(its, copies); });
    return Route::within_device;
  }
  if (!to.host_reaches() && !from.host_reaches())
    return copy_between_devices(stream, *to.device, *from.device, copies);

  const bool is_upload = from.host_reaches();
  bool is_staged = false;
  work_on(*(is_upload ? to : from).device, stream, [&](const DeviceStream& its) {
    is_staged = copy_with_host(its, is_upload ? from : to, copies,
                               is_upload ? Direction::to_device : Direction::from_device);
  });
  if (is_upload) return is_staged ? Route::staged_to_device : Route::to_device;
  return is_staged ? Route::staged_from_device : Route::from_device;
}

}  // namespace plimsoll::detail
