#include "command/report/device_state.hpp"

#include <plimsoll/memory.hpp>

namespace plimsoll::detail::report {
namespace {

Event::Source source_of(const Event& event) noexcept {
  return event.other <= number_of(Event::Source::registered) ? static_cast<Event::Source>(event.other)
                                                             : Event::Source::plain;
}

LiveItems::Item item_of(const Event& event) noexcept {
  return {.bytes = std::min(event.bytes, rules::most_bytes),
          .source = source_of(event),
          .memory = static_cast<std::uint8_t>(std::min<std::uint64_t>(event.memory, UINT8_MAX)),
          .is_on_host = event.on_host != 0,
          .is_in_arena = event.arena != 0};
}

Refuser refuser_of(const Event& failure) noexcept {
  if (failure.arena != 0) return Refuser::arena;
  return failure.count == number_of(Event::Refuser::budget) ? Refuser::budget : Refuser::driver;
}

bool has_overflowed(const LiveItems::Item& item) noexcept {
  if (!item.is_on_host || item.is_in_arena || item.source == Event::Source::registered) return false;
  return item.memory == number_of(MemoryKind::device) ||
         (item.memory == number_of(MemoryKind::managed) && item.source == Event::Source::plain);
}

bool wants_budget(const LiveItems::Item& item) noexcept { return item.is_resident() || has_overflowed(item); }

std::uint64_t traits_of(const Event& device) noexcept {
  using namespace device_traits;
  if ((device.memory & recorded) != 0) return device.memory;
  // A trace from before the traits were recorded has only the name.
  if (device.text.starts_with("cuda")) return of_cuda;
  if (device.text.starts_with("hip")) return of_hip | heap_maps_pages;
  return device.text.starts_with("host") ? heap_maps_pages : 0;
}

}  // namespace

DeviceState::DeviceState(Activity& activity, const CallStacks& stacks, Quotas& quotas)
    : activity_{activity},
      stacks_{stacks},
      ordinal_{quotas.devices.used()},
      blocks_{activity, stacks, quotas},
      trials_{quotas} {}

void DeviceState::name(const Event& event) {
  summary_.name = event.text.substr(0, 256);
  summary_.total_bytes = event.bytes;
  trials_.set_traits(traits_of(event));
}

SiteKey DeviceState::origin_of(const Event& event) const {
  const std::uint32_t stack = stacks_.index_of(event.stack);
  return {stack, event.label, stack == 0 && event.label == 0 ? event.bytes : 0};
}

void DeviceState::prefetch_for(const Event& event) const {
  blocks_.prefetch_item(event.address);
  if (event.kind == Event::Kind::allocate) blocks_.prefetch_holder(origin_of(event));
}

void DeviceState::allocate(const Event& event) {
  is_used_ = true;
  if (event.address == 0) return;
  if (blocks_.find(event.address) != nullptr) {
    ++activity_.doubled_addresses;
    free(event);
  }
  const LiveItems::Item item = item_of(event);
  const std::uint32_t index = blocks_.add(event.address, item, origin_of(event), 0);
  const Holder& holder = blocks_.holders()[index];
  if (has_overflowed(item)) {
    if (summary_.overflowed_blocks++ == 0) first_overflow_ = holder.origin;
    add_to(summary_.overflowed_bytes, item.bytes);
  }
  if (activity_.serial == first_paged_serial_) first_overflow_ = holder.origin;
  if (!holder.callers.vendor.empty() && !item.is_in_arena) {
    Vendor& vendor = vendors_[holder.callers.vendor];
    vendor.live.add(item.bytes);
    if (vendor.live.bytes > vendor.peak.bytes) vendor.peak = vendor.live;
    if (vendor.largest == 0 || holder.most_owned.bytes > blocks_.holders()[vendor.largest].most_owned.bytes) {
      vendor.largest = index;
    }
  }
  if (wants_budget(item)) {
    // A reservation has an address that no block can have.
    trials_.add(event, item, event.address % 2 == 1 && stacks_.label_text(event.label) == "reservation");
  }
  count_block(item, true);
  if (now_.live_bytes > peak_.live_bytes) {
    blocks_.mark(Moment::peak);
    peak_ = now_;
    peak_ns_ = activity_.clock.time_ns;
  }
}

void DeviceState::free(const Event& event) {
  const auto item = blocks_.remove(event.address);
  if (!item) {
    if (event.address != 0) ++activity_.unknown_frees;
    return;
  }
  const std::string_view vendor = blocks_.holders()[item->holder].callers.vendor;
  if (!vendor.empty() && !item->is_in_arena) vendors_[vendor].live.remove(item->bytes);
  if (wants_budget(*item)) trials_.remove(event, *item);
  count_block(*item, false);
}

void DeviceState::count_block(const LiveItems::Item& item, bool is_added) {
  if (item.is_in_arena) return;
  const auto change = [&](std::uint64_t& bytes) {
    bytes = is_added ? bytes + item.bytes : bytes - item.bytes;
  };
  const std::uint64_t time_ns = activity_.clock.time_ns;
  change(all_bytes_);
  if (item.memory == number_of(MemoryKind::managed)) change(managed_bytes_);
  if (item.is_resident()) {
    live_blocks_ = is_added ? live_blocks_ + 1 : live_blocks_ - 1;
    change(now_.live_bytes);
    if (item.source == Event::Source::heap) change(now_.heap_live_bytes);
    if (item.source == Event::Source::pooled) change(now_.pool_live_bytes);
    live_series_.set(time_ns, now_.live_bytes);
    note_levels();
  } else if (has_overflowed(item)) {
    if (overflowed_bytes_ != 0) summary_.overflowed_ns += time_ns - overflowed_since_ns_;
    overflowed_since_ns_ = time_ns;
    change(overflowed_bytes_);
    raise_to(summary_.peak_overflowed_bytes, overflowed_bytes_);
    overflowed_series_.set(time_ns, overflowed_bytes_);
  } else {
    change(pinned_bytes_);
    raise_to(summary_.peak_pinned_bytes, pinned_bytes_);
  }
}

void DeviceState::note_levels() {
  if (paging_) now_.paged_out_bytes = paging_->note_live(now_.heap_live_bytes, activity_.clock.time_ns);
  raise_to(summary_.peak_held_bytes, now_.held_bytes());
  if (has_cache_) held_series_.set(activity_.clock.time_ns, now_.held_bytes());
}

void DeviceState::refuse(const Event& event) {
  is_used_ = true;
  const LiveItems::Item item = item_of(event);
  last_refusal_ = Refusal{event.bytes,          refuser_of(event),       item.is_on_host,
                          origin_of(event),     activity_.clock.time_ns, activity_.clock.commands,
                          activity_.serial,     now_.live_bytes,         now_.paged_out_bytes,
                          blocks_.pending().now};
  blocks_.mark(Moment::last_failure);
  if (refusals_++ == 0) {
    first_refusal_ = last_refusal_;
    blocks_.mark(Moment::first_failure);
  }
  if (wants_budget(item)) {
    trials_.refuse(event, item);
    summary_.is_least_budget_a_floor = true;
  }
}

void DeviceState::spill(const Event& event) {
  is_used_ = true;
  if (summary_.spills++ == 0 && summary_.overflowed_blocks == 0) {
    const LiveItems::Item* item = blocks_.find(event.address);
    if (item != nullptr) first_overflow_ = blocks_.holders()[item->holder].origin;
  }
  add_to(summary_.spilled_bytes, event.bytes);
}

void DeviceState::page(const Event& event) {
  is_used_ = has_cache_ = true;
  if (!paging_) {
    paging_.emplace(ordinal_);
    first_paged_serial_ = activity_.serial;
  }
  paging_->follow(event, activity_.clock.time_ns);
  note_levels();
}

void DeviceState::sample(Event::Gauge gauge, std::uint64_t bytes) {
  using enum Event::Gauge;
  if (gauge == budget) {
    if (bytes != 0) {
      summary_.budget_bytes = std::min(summary_.budget_bytes.value_or(UINT64_MAX), bytes);
      now_.budget_bytes = bytes;
    }
    return;
  }
  if (gauge == pool_held || gauge == heap_held) {
    (gauge == pool_held ? now_.pool_held_bytes : now_.heap_held_bytes) = bytes;
    if (gauge == pool_held) trials_.set_pool_held(bytes);
    has_cache_ = has_cache_ || bytes != 0;
    note_levels();
    // The gauges of one sample come one after another, and the driver's figure already has this change.
    if (activity_.serial == sampled_serial_) now_.sampled_held_bytes = now_.held_bytes();
  } else if (gauge == device_used || gauge == process_used) {
    const bool is_first_of_its_own = gauge == process_used && !now_.process_used;
    (gauge == process_used ? now_.process_used : now_.device_used) = bytes;
    (gauge == process_used ? process_series_ : device_series_).set(activity_.clock.time_ns, bytes);
    if (gauge == process_used || !now_.process_used) {
      now_.sampled_held_bytes = now_.held_bytes();
      sampled_serial_ = activity_.serial;
      if (!context_bytes_ || is_first_of_its_own || peak_.live_bytes == 0) {
        context_bytes_ = excess(bytes, now_.sampled_held_bytes);
      }
    }
  }
  // A loop may be sampled at its peak only on a later visit. A sample that races with a free reads too
  // little.
  const bool is_at_peak = now_.live_bytes == peak_.live_bytes;
  if (is_at_peak && (!peak_.is_sampled() || now_.figure() >= peak_.figure())) peak_ = now_;
}

void DeviceState::note_command(std::uint64_t copied_bytes) noexcept {
  if (overflowed_bytes_ == 0) return;
  ++summary_.commands_in_overflow;
  add_to(summary_.copied_in_overflow_bytes, copied_bytes);
}

void DeviceState::change_work(std::int64_t in_flight, std::int64_t unwaited) {
  is_used_ = true;
  in_flight_ += static_cast<std::uint64_t>(in_flight);
  unwaited_ += static_cast<std::uint64_t>(unwaited);
  in_flight_series_.set(activity_.clock.time_ns, in_flight_);
  unwaited_series_.set(activity_.clock.time_ns, unwaited_);
}

Reading DeviceState::unexplained() const noexcept {
  const auto figure = now_.figure();
  if (!figure) return {};
  return {true, static_cast<std::int64_t>(*figure) - static_cast<std::int64_t>(now_.sampled_held_bytes),
          summary_.peak_held_bytes};
}

}  // namespace plimsoll::detail::report
