// This file gives a buffer its memory, and moves data between its replicas.

#include <algorithm>

#include "library/buffer/buffer_core.hpp"
#include "library/buffer/buffer_evictor.hpp"
#include "library/device/registry.hpp"
#include "library/transfer/transfer.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// This thread is allocating a replica for the stream of this timeline, and may spill others for it.
thread_local const Timeline* users_timeline = nullptr;

}  // namespace

ByteIntervals BufferCore::stale_in(const Replica& replica, ByteInterval interval) const {
  ByteIntervals stale;
  for (const Replica& other : replicas_) {
    if (&other != &replica) boost::icl::add_intersection(stale, other.valid, interval);
  }
  return stale -= replica.valid;
}

ByteIntervals BufferCore::only_in(const Replica& replica) const {
  ByteIntervals only = replica.valid;
  for (const Replica& other : replicas_) {
    if (&other != &replica) only -= other.valid;
  }
  return only;
}

void BufferCore::give_memory(Replica& replica, MoveStreams& move_streams, const DeviceStream* user,
                             const Site& site, Lock& lock) {
  if (replica.address != 0) return;
  replica.device ? give_device_memory(replica, move_streams.on(*replica.device, bytes()), *user, site, lock)
                 : give_host_memory();
}

void BufferCore::give_device_memory(Replica& replica, const DeviceStream& stream, const DeviceStream& user,
                                    const Site& site, Lock& lock) {
  DeviceCore& device = *replica.device;
  const ScopeExit restore{
      [outer = std::exchange(users_timeline, timeline_of(user))] { users_timeline = outer; }};
  lock.unlock();
  const AllocateOptions options{.alignment = std::max(shape_.alignment, granule_bytes),
                                .label = label_text(label_)};
  Address address = 0;
  try {
    address = device.allocate(bytes(), stream.ref, options, site);
  } catch (const OutOfMemory&) {
    lock.lock();
    if (replica.address == 0) throw;
    return;  // Another thread took the room for this very replica.
  }
  ScopeExit undo{[&] { attempt([&] { device.deallocate(address, stream.ref); }); }};
  lock.lock();
  if (replica.address != 0) return;  // Another thread was faster.
  replica.uses.add(WorkEnd::of(stream), whole(), Intent::write);
  replica.address = address;
  replica.allocator = replica.device;
  undo.dismiss();
}

void BufferCore::give_host_memory() {
  Replica& host = replicas_.front();
  if (host.address != 0) return;
  AllocateOptions options{.alignment = std::max(shape_.alignment, granule_bytes),
                          .label = label_text(label_)};
  const auto take_from = [&](std::shared_ptr<DeviceCore> device, MemoryKind kind) {
    options.kind = kind;
    host.address = device->allocate_at_once(bytes(), options);
    host.allocator = std::move(device);
  };
  const auto home =
      std::ranges::find_if(replicas_, [](const Replica& each) { return each.device != nullptr; });
  if (home == replicas_.end()) {
    take_from(system_device(), MemoryKind::device);
    return;
  }
  DeviceCore& device = *home->device;
  const bool may_pin =
      device.driver().info().has(MemoryKind::pinned) &&
      device.kind_heaps().staging().heap.usage().live_bytes + bytes() <= home->evictor->most_pinned_bytes();
  if (!may_pin || !attempt([&] { take_from(home->device, MemoryKind::pinned); }))
    take_from(device.system(), MemoryKind::device);
}

void BufferCore::record(Event event, const Replica& replica) const {
  event.label = label_;
  replica.device->record(std::move(event));
}

void BufferCore::move(Replica& to, Replica& from, const ByteIntervals& intervals, MoveStreams& move_streams) {
  const std::size_t moved_bytes = boost::icl::length(intervals);
  std::vector<Piece> pieces;
  pieces.reserve(intervals.iterative_size());
  for (const ByteInterval& each : intervals) {
    pieces.push_back({pointer_to(to.address + each.lower()), pointer_to(from.address + each.lower()),
                      boost::icl::length(each)});
  }
  const Replica& mover = to.device ? to : from;
  // From borrowed memory to the buffer's own there may be no device to ask.
  const std::shared_ptr<DeviceCore> device = mover.device ? mover.device : to.allocator;
  const DeviceStream stream = move_streams.on(*device, moved_bytes);
  for (const ByteInterval& each : intervals) {
    from.uses.hold_back(stream, each, Intent::read);
    to.uses.hold_back(stream, each, Intent::write);
  }
  {
    // A copy that fails half way touches only stale bytes, but later work must still wait for it.
    const ScopeExit note{[&] {
      const WorkEnd end = WorkEnd::of(stream);
      for (const ByteInterval& each : intervals) {
        to.uses.add(end, each, Intent::write);
        from.uses.add(end, each, Intent::read);
      }
      if (end.fence) attempt([&] { transfers_in_flight().buffer_moves.add(stream.device, end.fence); });
    }};
    copy_pieces(stream, pieces, HostMemoryOwner::buffer);
  }
  to.valid += intervals;
  statistics_.moves += pieces.size();
  statistics_.moved_bytes += moved_bytes;
  if (mover.device)
    record({.kind = Event::Kind::move,
            .address = mover.address,
            .bytes = moved_bytes,
            .on_host = to.device ? 0U : 1U},
           mover);
}

std::optional<Advice> BufferCore::update(Replica& to, ByteIntervals wanted, MoveStreams& move_streams,
                                         const Site* site) {
  std::optional<Advice> advice;
  // The host's replicas come first, and are one hop from anywhere.
  for (Replica& from : replicas_) {
    ByteIntervals part;
    if (&from != &to) boost::icl::add_intersection(part, from.valid, wanted);
    if (part.empty()) continue;
    move(to, from, part, move_streams);
    wanted -= part;
    const auto kind =
        site != nullptr && (to.device || from.device) ? advisor_.note_move(to, from, part) : std::nullopt;
    if (!kind) continue;
    advice = Advisor::describe(*kind, label_text(label_), *site);
    record({.kind = Event::Kind::advice,
            .bytes = statistics_.moved_bytes,
            .memory = static_cast<std::uint64_t>(*kind),
            .text = advice->site},
           to.device ? to : from);
  }
  return advice;
}

void BufferCore::save(Replica& replica) {
  const ByteIntervals dirty = only_in(replica);
  if (dirty.empty()) return;
  give_host_memory();
  MoveStreams move_streams{nullptr};
  move(replicas_.front(), replica, dirty, move_streams);
}

void BufferCore::free_memory(Replica& replica, const SyncPoints& work) {
  try {
    replica.allocator->deallocate_after(replica.address, work);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::corruption) throw;
    warn(error.what());  // The block is gone all the same. The misuse handler may not run with the lock held.
  }
  replica.allocator = nullptr;
  replica.address = 0;
  replica.valid.clear();
  replica.uses = {};
}

void BufferCore::free_after_uses(Replica& replica) {
  replica.uses.drop_finished();
  free_memory(replica, replica.uses.exact_points(replica.allocator->streams()));
}

void BufferCore::evict(const DeviceCore& device) {
  const Lock held = lock();
  const auto replica =
      std::ranges::find_if(replicas_, [&](const Replica& each) { return each.device.get() == &device; });
  if (replica == replicas_.end() || replica->address == 0) return;
  const std::string& place = device.driver().info().name;
  if (is_viewed(*replica))
    fail(ErrorCode::view_conflict, "{} cannot leave {} while a view is open there", name(), place);
  if (!replica->allocator)
    fail(ErrorCode::unsupported, "{} cannot leave {}: its memory there is foreign", name(), place);
  note_change();
  save(*replica);
  free_after_uses(*replica);
}

bool BufferCore::is_idle(const Replica& replica) const noexcept {
  return replica.allocator && !is_pinned_ && !is_strict_ && !is_viewed(replica);
}

bool BufferCore::can_spill(const Replica& replica) const noexcept {
  return is_idle(replica) && !replica.allocator->sleepers().is_asleep({replica.address, bytes()});
}

void BufferCore::note_change() noexcept {
  for (Replica& replica : replicas_) {
    if (replica.spill_queue == nullptr || replica.is_outdated) continue;
    replica.is_outdated = attempt([&] { replica.spill_queue->note_change(weak_from_this(), replica); });
  }
}

void BufferCore::rank(Replica& replica, std::uint64_t now) {
  const Lock held = lock();
  replica.is_outdated = false;
  if (!can_spill(replica)) {
    replica.spill_queue->remove(replica);
    // Nothing tells a sleeping buffer that it has woken, so it stays among those to look at.
    if (is_idle(replica)) replica.spill_queue->note_change(weak_from_this(), replica);
    return;
  }
  EvictionState state{.bytes = bytes(),
                      .priority = priority_,
                      .now = now,
                      .time_to_next_use = replica.history.time_to_next_use(now),
                      .is_clean = only_in(replica).empty(),
                      .is_busy_elsewhere = replica.uses.is_busy_beside(users_timeline)};
  if (Driver& driver = replica.device->driver(); statistics_.spills == 0 && !driver.info().maps_pages)
    state.first_chunk = driver.allocations().find(replica.address).value_or(Chunk{}).range;
  replica.spill_queue->rank(weak_from_this(), replica, state);
}

/// The pressure callback of the host may put the device to sleep, so this comes before a sleep is held off.
void BufferCore::prepare_to_save(const Replica& replica) {
  if (can_spill(replica) && !only_in(replica).empty()) give_host_memory();
}

bool BufferCore::spill(Replica& replica) {
  const Lock held = lock();
  // A buffer that has ended must not come back into the queue.
  if (!is_idle(replica)) return false;
  note_change();
  prepare_to_save(replica);
  const auto awake = replica.device->sleepers().hold_off();
  if (!can_spill(replica)) return false;
  save(replica);
  record({.kind = Event::Kind::spill, .address = replica.address, .bytes = bytes()}, replica);
  free_after_uses(replica);
  replica.was_spilled = true;
  ++statistics_.spills;
  return true;
}

void BufferCore::write_back(Replica& replica) {
  const Lock held = lock();
  if (!is_idle(replica)) return;
  note_change();
  prepare_to_save(replica);
  const auto awake = replica.device->sleepers().hold_off();
  if (can_spill(replica)) save(replica);
}

}  // namespace plimsoll::detail
