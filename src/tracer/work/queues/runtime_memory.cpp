#include "tracer/work/queues/runtime_memory.hpp"

#include "support/base/error.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer::queues {

TracedBlock new_object(Handle context, const Device& device, Event::Source source, bool is_lent,
                       bool is_on_host) noexcept {
  return {.device = device,
          .context = context,
          .name_kind = NameKind::object,
          .kind = is_lent || is_on_host ? MemoryKind::pinned : MemoryKind::device,
          .source = is_lent ? Event::Source::registered : source};
}

Outcome outcome_of(TracedBlock& block, const void* made, bool is_short) noexcept {
  block.address = detail::address_of(made);
  if (made != nullptr) return Outcome::served;
  return is_short ? Outcome::refused_by_driver : Outcome::passed_on;
}

RuntimeMemory::RuntimeMemory(Devices& devices,
                             std::function<void(const TryAgain&)> wait_for_released) noexcept
    : more_room_{[&devices](const TracedBlock& block) {
                   return block.context != nullptr ? devices.all_of_context(block.context)
                                                   : std::vector{block.device};
                 },
                 std::move(wait_for_released)} {}

Outcome RuntimeMemory::allocate(TracedBlock& block, const Attempt& call, const Attempt& on_host) noexcept {
  const auto on_device = [&] { return take_from_driver(block, call, more_room_); };
  return serve_quietly(block, std::cref(on_device), on_host);
}

bool RuntimeMemory::reserve(TracedBlock& block, bool can_overflow) noexcept {
  bool fits = false;
  detail::attempt([&] { fits = tracer::reserve(block, can_overflow, more_room_); });
  return fits;
}

Outcome RuntimeMemory::finish(TracedBlock& block, Outcome outcome, const Attempt& on_host) noexcept {
  if (outcome != Outcome::served) block.charge.reset();
  return serve_quietly(block, [outcome] { return outcome; }, on_host);
}

Outcome RuntimeMemory::serve_quietly(TracedBlock& block, const Attempt& on_device,
                                     const Attempt& on_host) noexcept {
  Outcome outcome = Outcome::refused_by_budget;
  // The thread may hold a SYCL queue's lock, which a sample of the heaps would take.
  detail::attempt([&] { outcome = serve(blocks_, block, on_device, on_host, sample_without_heaps); });
  if (block.address == 0) return outcome;
  // An earlier block at this address may have ended out of sight, as with its context.
  forget_mappings({block.name_kind, block.address}, block.bytes);
  return Outcome::served;
}

BudgetCounter::Charge RuntimeMemory::remove(BlockTable::Name name) noexcept {
  const SharedBlock block = blocks_.remove(name);
  forget_mappings(name, block ? block->bytes : 1);
  return block ? std::move(block->charge) : nullptr;
}

void RuntimeMemory::forget_mappings(BlockTable::Name name, std::size_t bytes) noexcept {
  if (!has_mapped_) return;
  const auto [kind, start] = name;
  const Address end = start + (kind == NameKind::pointer ? bytes : 1);
  const std::lock_guard lock{mappings_mutex_};
  mappings_.erase(mappings_.lower_bound({start, 0}), mappings_.lower_bound({end, 0}));
}

CopyEnd RuntimeMemory::end_at(const void* pointer) noexcept {
  const Address address = detail::address_of(pointer);
  const SharedBlock block = blocks_.containing(pointer_name(pointer));
  if (!block || block->kind == MemoryKind::pinned) return {address};
  return {address, block->device.ordinal, 0, block->kind == MemoryKind::managed};
}

CopyEnd RuntimeMemory::end_in(Handle buffer, std::size_t offset, const Device& user) noexcept {
  const BlockTable::Entry entry = blocks_.find(object_name(buffer));
  if (!entry.block) return {detail::address_of(buffer), user.ordinal, offset, false};
  return {entry.block->address, user.ordinal, entry.offset + offset, entry.block->kind == MemoryKind::pinned};
}

Event RuntimeMemory::map(const CopyEnd& mapped, const void* pointer, std::size_t bytes, bool is_read,
                         bool is_written) {
  if (mapped.is_coherent) return {.kind = Event::Kind::submit};
  const Address host = detail::address_of(pointer);
  const std::lock_guard lock{mappings_mutex_};
  has_mapped_ = true;
  mappings_.emplace(std::pair{mapped.address, host}, Mapping{mapped, is_written ? bytes : 0});
  return is_read ? copy_event({host}, mapped, bytes) : Event{.kind = Event::Kind::submit};
}

Event RuntimeMemory::unmap(Address mapped, const void* pointer) {
  const Address host = detail::address_of(pointer);
  const std::lock_guard lock{mappings_mutex_};
  const auto node = mappings_.extract({mapped, host});
  if (!node || node.mapped().written_bytes == 0) return {.kind = Event::Kind::submit};
  return copy_event(node.mapped().mapped, {host}, node.mapped().written_bytes);
}

}  // namespace plimsoll::tracer::queues
