#include "library/device/earlier_recording.hpp"

#include <algorithm>
#include <utility>

#include "support/os/process.hpp"

namespace plimsoll::detail {
namespace {

bool is_signed_by_this_process(const Event& device) {
  Event own;
  EarlierRecording::sign(own);
  return own.other != 0 && device.count == own.count && device.other == own.other;
}

}  // namespace

void EarlierRecording::sign(Event& device) {
  device.count = os::process_id();
  device.other = os::process_start_time();
}

bool EarlierRecording::follow(const Event& event) {
  using Kind = Event::Kind;
  is_own_ = is_own_ || (event.kind == Kind::device && is_signed_by_this_process(event));
  if (!is_own_ || event.kind == Kind::end) return false;
  last_time_ns_ = event.time_ns;
  if (event.kind == Kind::device) {
    devices_.emplace(event.text, event.device);
    device_count_ = std::max(device_count_, event.device + 1);
  }
  if (event.kind == Kind::label) last_label_ = std::max(last_label_, event.label);
  if (event.kind == Kind::allocate) live_[{event.device, event.address}] = event;
  if (event.kind == Kind::free) live_.erase({event.device, event.address});
  return true;
}

std::vector<Event> EarlierRecording::take_frees() {
  std::vector<Event> blocks;
  for (auto& [key, block] : std::exchange(live_, {})) blocks.push_back(std::move(block));
  std::ranges::stable_sort(blocks, std::greater{}, &Event::time_ns);
  for (Event& block : blocks) {
    block = {.kind = Event::Kind::free,
             .device = block.device,
             .stream = block.stream,
             .address = block.address,
             .arena = block.arena,
             .count = 1};
  }
  return blocks;
}

std::uint64_t EarlierRecording::number_device(const std::string& name) {
  const auto earlier = devices_.extract(name);
  return earlier ? earlier.mapped() : device_count_++;
}

}  // namespace plimsoll::detail
