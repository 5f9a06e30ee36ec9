#include "command/report/series.hpp"

#include <algorithm>
#include <utility>

namespace plimsoll::detail::report {
namespace {

void absorb_point(Series::Point& point, const Series::Point& next) noexcept {
  point.least = std::min(point.least, next.least);
  point.most = std::max(point.most, next.most);
  point.last = next.last;
}

}  // namespace

void SeriesBuilder::set(std::uint64_t time_ns, std::uint64_t value) {
  if (!stretches_.empty() && stretches_.back().point.last == value) return;
  join_or_append({{time_ns, value, value, value}, time_ns});
  while (stretches_.size() > capacity_) {
    ++length_bits_;
    for (const Stretch& stretch : std::exchange(stretches_, {})) join_or_append(stretch);
  }
}

void SeriesBuilder::join_or_append(const Stretch& next) {
  if (stretches_.empty() ||
      stretches_.back().point.time_ns >> length_bits_ != next.point.time_ns >> length_bits_) {
    stretches_.push_back(next);
    return;
  }
  absorb_point(stretches_.back().point, next.point);
  stretches_.back().last_change_ns = next.last_change_ns;
}

Series SeriesBuilder::finish() const {
  Series series;
  for (std::size_t index = 0; index < stretches_.size(); ++index) {
    const auto& [point, last_change_ns] = stretches_[index];
    series.points.push_back(point);
    // Without a flat point, a short spike would seem to last through the quiet time after it.
    const std::uint64_t next_ns =
        index + 1 < stretches_.size() ? stretches_[index + 1].point.time_ns : UINT64_MAX;
    if (point.least != point.most && (next_ns - last_change_ns) >> length_bits_ > 1) {
      series.points.push_back({last_change_ns + 1, point.last, point.last, point.last});
    }
  }
  return series;
}

void thin(Series& series, std::size_t most_points) {
  if (series.points.size() <= most_points) return;
  const std::size_t group = (series.points.size() + most_points - 1) / most_points;
  const std::vector<Series::Point> all = std::exchange(series.points, {});
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (index % group == 0) series.points.push_back(all[index]);
    absorb_point(series.points.back(), all[index]);
  }
}

}  // namespace plimsoll::detail::report
