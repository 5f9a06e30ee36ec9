#include "tracer/work/work_count.hpp"

#include <bit>

namespace plimsoll::tracer {
namespace {

/// Whether the count rose.
bool raise_count(std::atomic<std::uint64_t>& count, std::uint64_t value) noexcept {
  std::uint64_t before = count.load(std::memory_order_relaxed);
  while (before < value && !count.compare_exchange_weak(before, value, std::memory_order_relaxed)) {
  }
  return before < value;
}

std::atomic<std::uint64_t> counted_streams{0};

/// Growth is judged over commands, and a fast loop is over between two samples of the clock. A sample
/// whenever the process's commands have grown by 1/32 gives some hundreds in all.
bool is_command_sampled() noexcept {
  static std::atomic<std::uint64_t> commands{0};
  const std::uint64_t number = commands.fetch_add(1, std::memory_order_relaxed);
  const std::uint64_t stride = std::bit_floor((number / 32) | 1U);
  return (number & (stride - 1)) == 0;
}

}  // namespace

WorkCount::WorkCount(std::uint64_t device) noexcept : device_{device}, stream_{++counted_streams} {}

std::uint64_t WorkCount::submit(Event command) noexcept {
  command.device = device_;
  command.stream = stream_;
  record_here(std::move(command));
  if (is_command_sampled()) sample_after_call();
  return submitted_.fetch_add(1, std::memory_order_relaxed) + 1;
}

void WorkCount::finish(std::uint64_t commands) noexcept {
  if (!raise_count(finished_, commands)) return;
  record({.kind = Event::Kind::complete, .device = device_, .stream = stream_, .other = commands});
}

void WorkCount::wait(std::uint64_t commands, std::uint64_t duration_ns) noexcept {
  raise_count(finished_, commands);
  if (!raise_count(waited_, commands)) return;
  record_here({.kind = Event::Kind::wait,
               .device = device_,
               .stream = stream_,
               .count = duration_ns,
               .other = commands});
}

}  // namespace plimsoll::tracer
