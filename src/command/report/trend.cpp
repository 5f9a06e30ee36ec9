#include "command/report/trend.hpp"

#include "command/report/rules.hpp"
#include "support/base/range.hpp"

namespace plimsoll::detail::report {
namespace {

std::int64_t median_of(std::vector<std::int64_t> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::uint64_t positive_part(std::int64_t value) noexcept {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(value, 0));
}

/// From the median of each piece of the window to that of the next, which a sample that raced does not move.
/// A step in which something ran for the first time is warm-up, and counts as flat.
std::vector<std::int64_t> steps_of(std::span<const Row> rows, std::span<const Reading> readings,
                                   Window window) {
  constexpr std::size_t pieces = rules::growth_steps + 1;
  const std::size_t count = window.last - window.first + 1;
  std::vector<std::int64_t> steps;
  std::int64_t level = 0;
  std::uint64_t novelties = 0;
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    const std::size_t start = window.first + (piece * count / pieces);
    const std::size_t end = window.first + ((piece + 1) * count / pieces);
    std::vector<std::int64_t> values;
    for (const Reading& reading : readings.subspan(start, end - start)) values.push_back(reading.bytes);
    const std::int64_t next_level = median_of(std::move(values));
    const std::uint64_t next_novelties = rows[(start + end) / 2].novelties;
    if (piece != 0) steps.push_back(next_novelties == novelties ? next_level - level : 0);
    level = next_level;
    novelties = next_novelties;
  }
  return steps;
}

}  // namespace

std::optional<Rise> steady_rise(std::span<const Row> rows, std::span<const Reading> readings, Window window) {
  if (window.last >= readings.size()) return std::nullopt;
  while (window.first < window.last && !readings[window.first].is_known) ++window.first;
  if (window.last - window.first < 2 * rules::growth_steps) return std::nullopt;

  const std::vector<std::int64_t> steps = steps_of(rows, readings, window);
  const std::int64_t median = median_of(steps);
  if (median <= 0) return std::nullopt;
  std::size_t rising = 0;
  std::size_t even = 0;
  std::int64_t sum = 0;
  for (const std::int64_t step : steps) {
    if (4 * step >= median) ++rising;
    if (2 * step >= median && step <= 2 * median) ++even;
    sum += std::min(step, 2 * median);
  }
  if (rising < rules::growth_rising_steps) return std::nullopt;

  const Reading& first = readings[window.first];
  const Reading& last = readings[window.last];
  const std::uint64_t allocated_bytes =
      excess(last.allocated_bytes, first.allocated_bytes) + first.lazy_bytes;
  const std::uint64_t explained_bytes = allocated_bytes + (allocated_bytes / 8);
  const std::uint64_t steady_bytes = positive_part(sum) + (positive_part(sum) / rules::growth_steps);
  const std::uint64_t bytes = excess(steady_bytes, explained_bytes);
  return Rise{bytes, std::max(bytes, excess(positive_part(last.bytes - first.bytes), explained_bytes)),
              even >= rules::growth_even_steps,
              4 * steps.back() >= median && steps.back() + steps[steps.size() - 2] >= median};
}

std::vector<Window> deepening_windows(std::span<const Row> rows) {
  std::vector<Window> windows;
  Window climb;
  const auto close = [&] {
    const std::uint64_t start = rows[climb.first].depth;
    const std::uint64_t rise = rows[climb.last].depth - start;
    // A queue that is deep but bounded is at its top long before the middle.
    const double halfway = ratio(excess(rows[(climb.first + climb.last) / 2].depth, start), rise);
    if (rise >= rules::backlog_commands && halfway <= 0.8) windows.push_back(climb);
  };
  for (std::size_t index = 1; index < rows.size(); ++index) {
    const std::uint64_t depth = rows[index].depth;
    if (depth > rows[climb.last].depth) {
      climb.last = index;
    } else if (depth <= rows[climb.first].depth || depth < rows[climb.last].depth / 2) {
      close();
      climb = {index, index};
    }
  }
  if (!rows.empty()) close();
  return windows;
}

}  // namespace plimsoll::detail::report
