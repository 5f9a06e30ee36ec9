// This file opens and closes a buffer's views.

#include <algorithm>

#include "library/buffer/buffer_core.hpp"
#include "library/buffer/buffer_evictor.hpp"
#include "library/device/block_lookup.hpp"
#include "library/driver/host/host_driver.hpp"
#include "library/transfer/transfer.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

bool does_read(Intent intent) { return intent != Intent::write; }
bool does_write(Intent intent) { return intent != Intent::read; }

/// Processors that pose as devices keep their own copies, so that they show what a GPU would do.
bool works_on_host_memory(const DeviceInfo& info) {
  return info.is_gpu ? info.shares_host_memory && info.uses_host_pointers : info.name == system_name;
}

std::string_view place_of(const Replica& replica) {
  return replica.device ? std::string_view{replica.device->driver().info().name} : "the host";
}

void refuse_capture(const DeviceStream* stream) {
  if (stream != nullptr && stream->is_capturing()) {
    fail(ErrorCode::invalid_argument,
         "a buffer cannot be used while its stream captures a graph: open the view before, and keep it open "
         "until the last launch");
  }
}

/// Queues a region's change of sides behind all its uses, and as a use that every later one follows.
void take_turn(const SharedMemory& region, Affinity side, Uses& uses) {
  const ByteInterval whole{0, region.range().bytes};
  MoveStreams move_streams{nullptr};
  const DeviceStream stream = move_streams.on(*region.device(), region.range().bytes);
  uses.hold_back(stream, whole, Intent::write);
  const ScopeExit note{[&] { uses.add(WorkEnd::of(stream), whole, Intent::write); }};
  region.move(stream, side, 0, SIZE_MAX);
}

}  // namespace

ByteInterval BufferCore::interval_of(Part part) const {
  if (part.count == SIZE_MAX) part.count = excess(count(), part.first);
  if (part.first > count() || part.count > count() - part.first) {
    fail(ErrorCode::invalid_argument, "{} elements from {} on are out of the bounds of {}, which has {}",
         part.count, part.first, name(), count());
  }
  return {part.first * shape_.element_bytes, (part.first + part.count) * shape_.element_bytes};
}

Replica& BufferCore::replica_on(DeviceCore& device) {
  BufferEvictor& evictor = BufferEvictor::of(device);
  Replica& replica =
      replicas_.emplace_back(Replica{.device = device.shared_from_this(), .evictor = &evictor});
  // Host memory is taken with the lock held, so the evictor of "system" must never ask for that lock.
  if (device.driver().info().name != system_name) replica.spill_queue = &evictor.queue();
  note_change();
  return replica;
}

Replica& BufferCore::replica_for(const DeviceStream* stream, Intent intent, ByteInterval interval) {
  if (stream != nullptr) {
    const auto known = std::ranges::find_if(
        replicas_, [&](const Replica& each) { return each.device.get() == &stream->device; });
    if (known != replicas_.end()) return *known;
    const DeviceInfo& info = stream->driver().info();
    if (shared_ && !shared_->is_joined_by(stream->device))
      fail(ErrorCode::invalid_argument, "{} has not joined the region", info.name);
    if (!shared_ && !works_on_host_memory(info)) return replica_on(stream->device);
  }
  const bool borrowed_serves = host_data_ == HostData::borrowed && !does_write(intent) &&
                               boost::icl::contains(replicas_[1].valid, interval);
  return replicas_[borrowed_serves ? 1 : 0];
}

std::uint64_t BufferCore::add_view(const OpenView& view) {
  if (const OpenView* other = views_.conflict_with(view)) {
    fail(ErrorCode::view_conflict,
         "{} cannot be {} at {}: a view from {} that {} the same elements on {} is open", name(),
         does_write(view.intent) ? "written" : "read", describe_site(view.site), describe_site(other->site),
         does_write(other->intent) ? "writes" : "reads", place_of(*other->replica));
  }
  note_change();
  return views_.add(view);
}

OpenView BufferCore::remove_view(std::uint64_t ticket) noexcept {
  note_change();
  return views_.remove(ticket);
}

Block BufferCore::block_of(const Replica& replica, ByteInterval interval) const {
  const Address address = (shared_ ? shared_->range().address : replica.address) + interval.lower();
  const std::size_t length = boost::icl::length(interval);
  return replica.device ? describe_block(*replica.device, address, length)
                        : Block{.pointer = pointer_to(address), .bytes = length, .id = address};
}

void BufferCore::refuse_implicit_move(const Replica& replica, ByteInterval interval, const Site& site) const {
  ByteIntervals needed = stale_in(replica, interval);
  // To take a private copy of borrowed memory is not to leave the host.
  if (!replica.device && host_data_ == HostData::borrowed) needed -= replicas_[1].valid;
  if (needed.empty()) return;
  fail(ErrorCode::implicit_move, "strict mode: the view at {} would move {} of {} to {}: prefetch it first",
       describe_site(site), format_size(boost::icl::length(needed)), name(), place_of(replica));
}

void BufferCore::make_others_stale(const Replica& replica, ByteInterval interval) {
  for (Replica& other : replicas_) {
    if (&other != &replica && !other.valid.empty()) other.valid.subtract(interval);
  }
}

void BufferCore::await_on_host(Replica& replica, ByteInterval interval, Intent intent, Lock& lock) {
  // While it waits, another thread's spill may queue a new write.
  while (true) {
    const Uses work = replica.uses.before(interval, intent);
    if (work.empty()) return;
    lock.unlock();
    work.wait();
    lock.lock();
  }
}

BufferCore::Opened BufferCore::open(const DeviceStream* stream, Intent intent, Part part, const Site& site,
                                    const Source* contents) {
  const ByteInterval interval = interval_of(part);
  if (boost::icl::is_empty(interval)) return {};
  refuse_capture(stream);
  std::optional<Advice> advice;
  const ScopeExit advise{[&] {
    if (advice) give_advice(*advice);
  }};

  Lock held = lock();
  Replica& replica = replica_for(stream, intent, interval);
  if (replica.allocator) replica.allocator->sleepers().refuse_if_asleep({replica.address, bytes()});
  const std::uint64_t ticket = add_view({&replica, interval, intent, site});
  ScopeExit undo{[&] {
    if (!held) held.lock();
    remove_view(ticket);
  }};
  if (replica.evictor != nullptr) replica.history.note_use(replica.evictor->tick());

  if (const Affinity side = stream != nullptr ? Affinity::device : Affinity::host;
      shared_ && shared_->turn().value_or(side) != side) {
    if (views_.size() > 1) {
      fail(ErrorCode::view_conflict,
           "{} cannot be opened at {}: its devices take turns with the host, and the view from {} is open",
           name(), describe_site(site), describe_site(views_.other_than(ticket).site));
    }
    take_turn(*shared_, side, replica.uses);
  }

  const bool is_current = boost::icl::contains(replica.valid, interval);
  if (!is_current) {
    if (is_strict_ && does_read(intent)) refuse_implicit_move(replica, interval, site);
    MoveStreams move_streams{does_write(intent) && interval == whole() ? stream : nullptr};
    give_memory(replica, move_streams, stream, site, held);
    advice = update(replica, does_read(intent) ? stale_in(replica, interval) : ByteIntervals{}, move_streams,
                    std::exchange(replica.was_spilled, false) ? nullptr : &site);
  }

  if (stream != nullptr) {
    replica.uses.hold_back(*stream, interval, intent);
  } else {
    await_on_host(replica, interval, intent, held);
  }

  const Opened opened{ticket, block_of(replica, interval)};
  if (stream != nullptr && contents != nullptr) {
    const ScopeExit note{[&] { replica.uses.add(*stream, interval, Intent::write); }};
    const Piece piece{opened.block, *contents, opened.block.bytes};
    copy_pieces(*stream, {&piece, 1});
  }
  if (does_write(intent)) {
    version_.fetch_add(1, std::memory_order_relaxed);
    if (!is_current) replica.valid.add(interval);
    make_others_stale(replica, interval);
  }
  undo.dismiss();
  return opened;
}

void BufferCore::close(std::uint64_t ticket, const DeviceStream* stream) noexcept {
  if (origin_.is_inherited()) return;
  const std::lock_guard held{mutex_};
  const OpenView view = remove_view(ticket);
  if (stream != nullptr) view.replica->uses.add(*stream, view.interval, view.intent);
}

void BufferCore::prefetch(const DeviceStream* stream, Part part, const Site& site) {
  const ByteInterval interval = interval_of(part);
  if (boost::icl::is_empty(interval)) return;
  refuse_capture(stream);
  Lock held = lock();
  Replica& replica = replica_for(stream, Intent::read, interval);
  const std::uint64_t ticket = add_view({&replica, interval, Intent::read, site});
  const ScopeExit done{[&] {
    if (!held) held.lock();
    remove_view(ticket);
  }};
  if (replica.evictor != nullptr) replica.history.note_use(replica.evictor->tick());
  MoveStreams move_streams{nullptr};
  give_memory(replica, move_streams, stream, site, held);
  update(replica, stale_in(replica, interval), move_streams, nullptr);
}

}  // namespace plimsoll::detail
