#pragma once

#include "command/report/series.hpp"
#include "support/trace/event.hpp"

namespace plimsoll::detail::report {

/// Adds up the records of one device's pager.
class PagingWatch {
 public:
  explicit PagingWatch(std::size_t ordinal) noexcept : ordinal_{ordinal} {}

  void follow(const Event& event, std::uint64_t time_ns);
  /// The pager does not report frees, so its last figure can be too high. This returns how much of the heap's
  /// live bytes is taken to be on the host now.
  std::uint64_t note_live(std::uint64_t heap_live_bytes, std::uint64_t time_ns);

  [[nodiscard]] std::uint64_t peak_live_page_bytes() const noexcept { return peak_live_page_bytes_; }
  [[nodiscard]] Paging finish() const;

 private:
  std::size_t ordinal_;
  Paging summary_;
  std::uint64_t on_host_bytes_ = 0;
  std::uint64_t peak_live_page_bytes_ = 0;
  /// The two directions run at once, so this counts only the larger one of each gate.
  std::uint64_t one_way_bytes_ = 0;
  double best_bytes_per_ns_ = 0;
  SeriesBuilder on_host_series_{ordinal_};
  SeriesBuilder evicted_series_{ordinal_};
  SeriesBuilder loaded_series_{ordinal_};
  SeriesBuilder lost_series_{ordinal_};
};

/// Says what was moved and what that cost, in whole sentences.
std::string describe(const Paging& paging, const Process& process);

}  // namespace plimsoll::detail::report
