#include "tracer/hooks/mirror/blocks.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "support/base/error.hpp"
#include "tracer/sampler.hpp"

namespace plimsoll::inject::mirror {
namespace {

using detail::address_of;

constexpr std::size_t heap_chunk_unit_bytes = 4096;
constexpr std::uint64_t patience_for_retired_ns = 1'000'000'000;

bool lies_on_host(const Request& request) noexcept { return request.kind == MemoryKind::pinned; }

}  // namespace

Request request_for_object(Handle context, const Device* device, Event::Source source, bool is_lent,
                           bool is_on_host) noexcept {
  return {.device = device,
          .kind = is_lent || is_on_host ? MemoryKind::pinned : MemoryKind::device,
          .source = is_lent ? Event::Source::registered : source,
          .is_handle = true,
          .context = context};
}

Blocks::Ticket Blocks::reserve(const Request& request) noexcept {
  if (lies_on_host(request)) return {request, true};
  // The heap adds a little to each of its chunks to align it, which its own budget does not count either.
  const std::size_t bytes =
      is_heap_calling() ? detail::round_down(request.bytes, heap_chunk_unit_bytes) : request.bytes;
  const CanOverflow can{request.can_overflow && !is_heap_calling() &&
                        bytes <= Ledger::of_host().free_bytes()};
  Ticket ticket{request};
  const auto charge_on = [&](const Device* device) {
    ticket.charge = device->ledger.charge(bytes);
    ticket.is_granted = ticket.charge != nullptr;
    if (ticket.is_granted) ticket.request.device = device;
    return ticket.is_granted;
  };
  if (charge_on(request.device)) return ticket;

  detail::attempt([&] {
    auto devices =
        request.context != nullptr ? devices_.all_of_context(request.context) : std::vector{request.device};
    std::erase_if(devices, [&](const Device* device) {
      return bytes > device->ledger.limit_bytes().value_or(SIZE_MAX);
    });
    const auto charge_on_any = [&] { return std::ranges::any_of(devices, charge_on); };
    if (devices.empty() || charge_on_any()) return;
    const auto makes_room = [&](const Device* device) { return device->ledger.make_room(charge_on_any); };
    if (std::ranges::any_of(devices, makes_room)) return;
    wait_for_retired(charge_on_any);
    if (!ticket.is_granted) charge_on_any();
  });
  return ticket;
}

void Blocks::wait_for_retired(const std::function<bool()>& try_again) {
  const Hurry hurry = begin_wait_();
  std::size_t retired = retired_count_;
  std::uint64_t commands = UINT64_MAX;
  for (std::uint64_t progress_ns = now_ns();
       retired != 0 && now_ns() - progress_ns < patience_for_retired_ns;) {
    const Backlog backlog = hurry();
    // A runtime may destroy a buffer a moment after its last command has finished.
    std::this_thread::sleep_for(std::chrono::microseconds{backlog.is_busy ? 100 : 2000});
    if (try_again()) return;
    const std::size_t retired_before = std::exchange(retired, retired_count_);
    const std::uint64_t commands_before = std::exchange(commands, backlog.older_commands);
    if (retired < retired_before || commands < commands_before) {
      progress_ns = now_ns();
    } else if (!backlog.is_busy) {
      return;
    }
  }
}

Blocks::Ticket Blocks::grant(const Request& request) noexcept {
  if (lies_on_host(request)) return {request, true};
  Ledger& ledger = request.device->ledger;
  if (request.bytes > ledger.free_bytes())
    note_outside_budget("SYCL's async_malloc, which cannot be refused");
  Charge charge;
  while (!charge) charge = ledger.charge(std::min(request.bytes, ledger.free_bytes()));
  return {request, true, std::move(charge)};
}

void* Blocks::settle(Ticket ticket, Attempt attempt, const std::function<void*()>& on_host) noexcept {
  Block block{
      .request = ticket.request, .charge = std::move(ticket.charge), .is_recorded = !is_heap_calling()};
  void* made = attempt.made;
  if (made == nullptr && ticket.is_granted && !attempt.is_short) return nullptr;

  if (made == nullptr && on_host && block.is_recorded && !lies_on_host(block.request)) {
    block.charge = Ledger::of_host().charge(block.request.bytes);
    if (block.charge) made = on_host();
    block.has_overflowed = made != nullptr;
    if (block.has_overflowed) note_overflow(block.request.bytes);
  }
  if (made == nullptr) {
    if (!block.is_recorded) return nullptr;
    sample_without_heaps();
    Event failure = event_for(Event::Kind::failure, 0, block);
    failure.count = number_of(ticket.is_granted ? Event::Refuser::driver : Event::Refuser::budget);
    record_here(std::move(failure));
    return nullptr;
  }

  remove(made);  // Its last use may have ended out of sight, as with its context.
  if (block.is_recorded) record_here(event_for(Event::Kind::allocate, address_of(made), block));
  const std::lock_guard lock{mutex_};
  parts_.erase(address_of(made));
  block.id = ++last_id_;
  detail::attempt([&] { blocks_.emplace(address_of(made), std::move(block)); });
  return made;
}

void Blocks::add_part(Handle part, Handle whole, std::size_t offset) {
  const std::lock_guard lock{mutex_};
  Part added{.whole = address_of(whole), .offset = offset};
  if (const auto outer = parts_.find(added.whole); outer != parts_.end()) {
    added = {.whole = outer->second.whole, .offset = outer->second.offset + offset};
  }
  const auto block = blocks_.find(added.whole);
  if (block == blocks_.end()) return;
  parts_.insert_or_assign(address_of(part), added);
  ++block->second.references;
}

void Blocks::retain(Handle handle) noexcept {
  const std::lock_guard lock{mutex_};
  if (const auto part = parts_.find(address_of(handle)); part != parts_.end()) {
    ++part->second.references;
  } else if (const auto block = blocks_.find(address_of(handle)); block != blocks_.end()) {
    ++block->second.references;
  }
}

Handle Blocks::release(Handle handle) noexcept {
  const std::lock_guard lock{mutex_};
  detail::Address address = address_of(handle);
  if (const auto part = parts_.find(address); part != parts_.end()) {
    if (--part->second.references != 0) return nullptr;
    address = part->second.whole;
    parts_.erase(part);
  }
  const auto block = blocks_.find(address);
  if (block == blocks_.end() || block->second.references == 0) return nullptr;
  return --block->second.references == 0 ? detail::pointer_to(address) : nullptr;
}

void Blocks::retire(void* block) noexcept {
  const std::lock_guard lock{mutex_};
  const auto found = blocks_.find(address_of(block));
  if (found == blocks_.end() || std::exchange(found->second.is_retired, true)) return;
  ++retired_count_;
  if (found->second.is_recorded) record(event_for(Event::Kind::release, found->first, found->second));
}

std::uint64_t Blocks::id_of(void* block) noexcept {
  const std::lock_guard lock{mutex_};
  const auto found = blocks_.find(address_of(block));
  return found != blocks_.end() ? found->second.id : 0;
}

Charge Blocks::remove(void* block, std::optional<std::uint64_t> id) noexcept {
  // The free is recorded under it, and so before the next block at the same address.
  const std::lock_guard lock{mutex_};
  const detail::Address address = address_of(block);
  if (const auto found = blocks_.find(address); id && (found == blocks_.end() || found->second.id != *id))
    return nullptr;
  auto node = blocks_.extract(address);
  const bool is_range = !node.empty() && !node.mapped().request.is_handle;
  const detail::Address end = address + (is_range ? node.mapped().request.bytes : 1);
  mappings_.erase(mappings_.lower_bound({address, 0}), mappings_.lower_bound({end, 0}));
  if (node.empty()) return nullptr;
  if (node.mapped().is_retired) --retired_count_;
  if (node.mapped().is_recorded) record(event_for(Event::Kind::free, node.key(), node.mapped()));
  return std::move(node.mapped().charge);
}

void Blocks::add_mapping(const void* pointer, const Mapping& mapping) {
  const std::lock_guard lock{mutex_};
  mappings_.emplace(std::pair{mapping.side.address, address_of(pointer)}, mapping);
}

std::optional<Mapping> Blocks::take_mapping(detail::Address mapped, const void* pointer) noexcept {
  const std::lock_guard lock{mutex_};
  const auto node = mappings_.extract({mapped, address_of(pointer)});
  return node.empty() ? std::nullopt : std::optional{node.mapped()};
}

Side Blocks::side_of_pointer(const void* pointer) noexcept {
  const detail::Address address = address_of(pointer);
  const std::lock_guard lock{mutex_};
  auto found = blocks_.upper_bound(address);
  if (found == blocks_.begin()) return {address};
  --found;
  const Request& request = found->second.request;
  if (request.is_handle || lies_on_host(request) || address - found->first >= request.bytes) return {address};
  return {address, 0, request.device, request.kind == MemoryKind::managed};
}

Side Blocks::side_of_buffer(Handle buffer, std::size_t offset, const Device& user) noexcept {
  Side side{address_of(buffer), offset, &user, false};
  const std::lock_guard lock{mutex_};
  if (const auto part = parts_.find(side.address); part != parts_.end()) {
    side.address = part->second.whole;
    side.offset += part->second.offset;
  }
  if (const auto block = blocks_.find(side.address); block != blocks_.end()) {
    side.is_coherent = lies_on_host(block->second.request);
  }
  return side;
}

Event Blocks::event_for(Event::Kind kind, detail::Address address, const Block& block) noexcept {
  const Request& request = block.request;
  Event event{.kind = kind, .device = request.device->number, .address = address, .bytes = request.bytes};
  // In a release, `memory` would name an object.
  if (kind == Event::Kind::release) return event;
  event.alignment = request.alignment;
  event.memory = number_of(block.has_overflowed ? MemoryKind::device : request.kind);
  event.on_host = block.has_overflowed || lies_on_host(request) ? 1 : 0;
  event.other = number_of(request.source);
  return event;
}

}  // namespace plimsoll::inject::mirror
