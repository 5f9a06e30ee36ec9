#include "command/report/copies.hpp"

#include <utility>

namespace plimsoll::detail::report {
namespace {

Event::Direction direction_of(const Event& copy) noexcept {
  return copy.memory <= number_of(Event::Direction::within_host) ? static_cast<Event::Direction>(copy.memory)
                                                                 : Event::Direction::unknown;
}

std::pair<std::string, std::string> ends_of(Event::Direction direction, const std::string& device) {
  switch (direction) {
    case Event::Direction::to_device: return {"host", device};
    case Event::Direction::from_device: return {device, "host"};
    case Event::Direction::within_device: return {device, device};
    case Event::Direction::between_devices: return {device, "another device"};
    case Event::Direction::within_host: return {"host", "host"};
    case Event::Direction::unknown: break;
  }
  return {"unknown", "unknown"};
}

/// Loading a model, or saving it, copies each block once and whole.
bool is_first_whole_copy(const Event& copy, DeviceState& device) {
  const bool is_download = direction_of(copy) == Event::Direction::from_device;
  LiveItems::Item* block = device.blocks().find(is_download ? copy.other : copy.address);
  if (block == nullptr || block->bytes > 2 * copy.bytes) return false;
  const bool is_first = !(is_download ? block->was_read : block->was_written);
  if (is_download) block->was_read = true;
  if (!is_download) block->was_written = true;
  return is_first;
}

}  // namespace

void CopyWatch::Traffic::add(std::uint64_t bytes) noexcept {
  all.add(bytes);
  if (bytes < rules::small_copy_bytes) ++small_copies;
}

void CopyWatch::copy(const Event& event, std::uint32_t stack, DeviceState& device) {
  const Event::Direction direction = direction_of(event);
  traffic_[&device].copies.at(number_of(direction)).add(event.bytes);
  if (direction == Event::Direction::within_host) return;
  if (direction != Event::Direction::within_device) watch_for_ping_pong(event, stack, device);
  watch_for_small(event, stack, device);
}

void CopyWatch::watch_for_ping_pong(const Event& event, std::uint32_t stack, const DeviceState& device) {
  if (event.bytes < rules::ping_pong_bytes || event.address == 0 || event.other == 0) return;
  const std::uint64_t pair =
      key_of_numbers({std::min(event.address, event.other), std::max(event.address, event.other),
                      event.alignment, event.bytes});
  CopyPair* known = pairs_.find(pair);
  if (known == nullptr) {
    // Most pairs never come again, and one that does needs only a few copies to show itself anew.
    if (quotas_.copy_pairs.take()) {
      pairs_.insert(pair, {event.address});
    } else if (pairs_.size() != 0) {
      quotas_.copy_pairs.give_back(std::exchange(pairs_, {}).size());
    }
    return;
  }
  auto& [last_target, reversals] = *known;
  reversals = std::exchange(last_target, event.address) != event.address ? reversals + 1 : 0;
  const std::uint64_t trips = (reversals + 1) / 2;
  if (reversals % 2 == 0 || trips < rules::ping_pong_round_trips) return;
  Amount& counted_trips = waste_at(stack, device).round_trips;
  for (std::uint64_t left = trips == rules::ping_pong_round_trips ? trips : 1; left != 0; --left) {
    counted_trips.add(capped_sum(event.bytes, event.bytes));
  }
}

void CopyWatch::watch_for_small(const Event& event, std::uint32_t stack, DeviceState& device) {
  if (event.bytes >= rules::small_copy_bytes) {
    end_run();
    return;
  }
  if (is_first_whole_copy(event, device)) return;
  run_start_.push_back({stack, event.bytes});
  if (++run_length_ < rules::small_copy_run) return;
  for (const SmallCopy& small : run_start_) {
    Waste& waste = waste_at(small.stack, device);
    waste.small.add(small.bytes);
    raise_to(waste.longest_run, run_length_);
  }
  run_start_.clear();
}

CopyWatch::Waste& CopyWatch::waste_at(std::uint32_t stack, const DeviceState& device) {
  Waste& waste = waste_[waste_.contains(stack) || quotas_.sites.take() ? stack : 0];
  waste.device = &device;
  return waste;
}

void CopyWatch::move(const Event& event, const DeviceState& device) {
  const auto direction = event.on_host != 0 ? Event::Direction::from_device : Event::Direction::to_device;
  traffic_[&device].moves.at(number_of(direction)).add(event.bytes);
}

void CopyWatch::advise(const Event& event, const DeviceState& device) {
  if ((event.memory != 1 && event.memory != 2) || !quotas_.take_text(event.text)) return;
  Advice& advice =
      advice_[{event.memory == 1 ? Finding::Kind::ping_pong : Finding::Kind::small_copies, event.text}];
  advice.device = &device;
  advice.buffers.add(event.bytes);
}

std::vector<Route> CopyWatch::routes() const {
  std::vector<Route> routes;
  for (const auto& [device, traffic] : traffic_) {
    for (std::size_t index = 0; index < traffic.copies.size(); ++index) {
      // Where the driver's calls are traced, a buffer's moves are among the copies.
      const Traffic& seen =
          traffic.copies.at(index).all.count != 0 ? traffic.copies.at(index) : traffic.moves.at(index);
      if (seen.all.count == 0) continue;
      auto [from, to] = ends_of(static_cast<Event::Direction>(index), device->summary().name);
      routes.push_back({std::move(from), std::move(to), seen.all.count, seen.all.bytes, seen.small_copies});
    }
  }
  return routes;
}

}  // namespace plimsoll::detail::report
