#pragma once

#include "command/report/report.hpp"

namespace plimsoll::detail::report {

/// Collects a quantity in stretches of time that double in length whenever there are too many.
class SeriesBuilder {
 public:
  /// The first few processes and devices of a trace get all the points that a Series may have.
  explicit SeriesBuilder(std::size_t ordinal) noexcept
      : capacity_{ordinal <= 32 ? Series::most_points / 2 : 64} {}

  /// Times must not fall.
  void set(std::uint64_t time_ns, std::uint64_t value);
  [[nodiscard]] Series finish() const;

 private:
  struct Stretch {
    Series::Point point;
    std::uint64_t last_change_ns = 0;
  };
  void join_or_append(const Stretch& next);

  std::size_t capacity_;
  unsigned length_bits_ = 0;
  std::vector<Stretch> stretches_;
};

/// Joins neighbours until there are at most `most_points`, which is not zero.
void thin(Series& series, std::size_t most_points);

}  // namespace plimsoll::detail::report
