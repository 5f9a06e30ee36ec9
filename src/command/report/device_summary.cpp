#include <plimsoll/math/description.hpp>
#include <set>
#include <utility>

#include "command/report/device_state.hpp"
#include "command/report/live_items.hpp"

namespace plimsoll::detail::report {
namespace {

bool names_an_operation(std::string_view name) {
  for (int kind = 0; kind <= static_cast<int>(math::Kind::dense_to_sparse); ++kind) {
    if (name == math::name_of(static_cast<math::Kind>(kind))) return true;
  }
  return false;
}

/// Math puts its operation's name or label before "scratch" and "state". An "optimizer state" is none of its.
bool is_workspace_label(std::string_view label, const std::set<std::string_view>& labels) {
  if (label.ends_with(" scratch") || label.ends_with("workspace")) return true;
  if (!label.ends_with(" state")) return false;
  const std::string owner{label.substr(0, label.rfind(' '))};
  return names_an_operation(owner) || labels.contains(owner + " scratch");
}

std::size_t nodes_for_device(std::size_t ordinal) noexcept {
  return ordinal <= 32 ? Holders::most_nodes : 32;
}

}  // namespace

Parts DeviceState::parts_at_peak() const {
  std::uint64_t vendor_bytes = 0;
  std::uint64_t workspace_bytes = 0;
  std::set<std::string_view> labels;
  for (const Holder& holder : blocks_.holders()) labels.insert(stacks_.label_text(holder.origin.label));
  for (const Holder& holder : blocks_.holders()) {
    const std::uint64_t bytes = blocks_.resident_at(holder, Moment::peak).bytes;
    if (is_workspace_label(stacks_.label_text(holder.origin.label), labels)) {
      workspace_bytes += bytes;
    } else if (!holder.callers.vendor.empty()) {
      vendor_bytes += bytes;
    }
  }

  Parts parts{.parts = {}, .is_drivers_figure = peak_.is_sampled()};
  const auto add = [&](const char* key, const char* label, std::uint64_t bytes) {
    if (bytes != 0) parts.parts.push_back({key, label, static_cast<std::int64_t>(bytes)});
    parts.total_bytes += bytes;
  };
  // The trace does not say whose pages are on the host. They are taken from these three parts in turn.
  std::uint64_t paged_out_bytes = peak_.paged_out_bytes;
  const auto on_device = [&](std::uint64_t bytes) {
    return excess(bytes, std::exchange(paged_out_bytes, excess(paged_out_bytes, bytes)));
  };
  add("live",
      peak_.paged_out_bytes != 0 ? "the program's blocks that were not paged out" : "the program's blocks",
      on_device(peak_.live_bytes - vendor_bytes - workspace_bytes));
  add("workspace", "workspace", on_device(workspace_bytes));
  add("vendor_libraries", "vendor libraries", on_device(vendor_bytes));
  add("cached", "cached by the heap and pools", peak_.held_bytes() - parts.total_bytes);
  const std::uint64_t figure = peak_.figure().value_or(0);
  add("context_and_driver", now_.process_used ? "context and driver" : "context, driver and other processes",
      std::min(context_bytes_.value_or(0),
               parts.is_drivers_figure ? excess(figure, parts.total_bytes) : UINT64_MAX));
  if (!parts.is_drivers_figure) return parts;

  const std::uint64_t whole_bytes = std::max(figure, peak_.device_used.value_or(0));
  add("other_processes", "other processes", whole_bytes - figure);
  if (whole_bytes != parts.total_bytes) {
    const auto rest = static_cast<std::int64_t>(whole_bytes) - static_cast<std::int64_t>(parts.total_bytes);
    parts.parts.push_back({"remainder",
                           rest > 0 ? "remainder: rounding, and growth that no allocation explains"
                                    : "remainder: granted, but not yet backed by the driver",
                           rest});
  }
  parts.total_bytes = whole_bytes;
  return parts;
}

Failure DeviceState::failure_at(const Refusal& refusal, Moment moment) const {
  return {refusal.bytes, refusal.refuser, stacks_.site_of(refusal.origin),
          make_holder_tree(blocks_, stacks_, moment, refusal.time_ns, nodes_for_device(ordinal_))};
}

void DeviceState::find_least_budgets(Device& device, bool has_run_heap) const {
  std::uint64_t& bytes = device.least_budget_bytes;
  bytes = trials_.least_bytes(has_run_heap);
  if (paging_) {
    raise_to(bytes,
             trials_.estimate().least_paged_bytes(paging_->peak_live_page_bytes(), device.peak_held_bytes));
  }
  const bool may_differ = !has_run_heap && trials_.depends_on_heap();
  device.least_budget_with_heap_bytes = std::max(bytes, may_differ ? trials_.least_bytes(true) : 0);
  if (static_cast<double>(device.least_budget_with_heap_bytes - bytes) <=
      rules::least_budget_heap_share * static_cast<double>(bytes)) {
    bytes = device.least_budget_with_heap_bytes;
  }
}

Device DeviceState::finish(bool has_run_heap) const {
  Device device = summary_;
  device.peak_live_bytes = peak_.live_bytes;
  device.live_at_end_bytes = now_.live_bytes;
  device.live_at_end_blocks = live_blocks_;
  if (overflowed_bytes_ != 0) device.overflowed_ns += activity_.clock.time_ns - overflowed_since_ns_;
  if (paging_) device.paging = paging_->finish();
  find_least_budgets(device, has_run_heap);
  device.parts = parts_at_peak();
  device.at_peak = make_holder_tree(blocks_, stacks_, Moment::peak, peak_ns_, nodes_for_device(ordinal_));
  if (first_refusal_) device.first_failure = failure_at(*first_refusal_, Moment::first_failure);
  if (last_refusal_ && refusals_ > 1) device.last_failure = failure_at(*last_refusal_, Moment::last_failure);
  device.live = live_series_.finish();
  device.held = held_series_.finish();
  device.driver = (now_.process_used ? process_series_ : device_series_).finish();
  device.overflowed = overflowed_series_.finish();
  device.in_flight = in_flight_series_.finish();
  device.unwaited = unwaited_series_.finish();
  for (const Series::Point& point : device.driver.points) {
    device.peak_driver_bytes = std::max(device.peak_driver_bytes.value_or(0), point.most);
  }
  return device;
}

}  // namespace plimsoll::detail::report
