#pragma once

#include <plimsoll/export.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// Offsets in one arena for buffers whose sizes and lifetimes are known. No device is involved, and every call
// is thread-safe. Later releases add members at the end of these structs, with defaults that keep today's
// behaviour.

namespace plimsoll {

/// The moments from `lower` up to, but not including, `upper`. Only the order of moments matters.
struct TimeSpan {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
};

struct PlanBuffer {
  TimeSpan lifetime{};
  std::size_t bytes = 0;
  /// The offset will be a multiple of this. It need not be a power of two.
  std::size_t alignment = 1;
  std::optional<std::size_t> pinned_offset{};
  /// Parts of the lifetime in which others may use the buffer's place. They may overlap, in any order.
  std::vector<TimeSpan> gaps{};
};

struct PlanProgress {
  /// Of the best plan so far.
  std::size_t peak_bytes = 0;
  std::size_t lower_bound_bytes = 0;
  /// How much of the nearer limit is used, from 0 to 1.
  double fraction = 0;
};

struct PlanOptions {
  /// With a capacity the search ends as soon as a plan fits, or none can. Without, it seeks the lowest peak.
  std::optional<std::size_t> capacity_bytes{};
  /// The first plan is always finished, however short this is. With neither limit: 10 seconds.
  std::optional<std::chrono::nanoseconds> time_limit{};
  /// In units of roughly a microsecond of one core. With this and no time limit, the result depends only on
  /// the buffers, the capacity, this number, the seed and the release.
  std::optional<std::uint64_t> work_limit{};
  std::uint64_t seed = 0;
  /// Zero for one on each core that the process may use.
  unsigned thread_count = 0;
  /// Called on the calling thread, after the first plan and then up to 20 times a second. Returning false
  /// ends the search with the best plan so far.
  std::function<bool(const PlanProgress&)> progress{};
};

struct Plan {
  /// One for each buffer. They are valid even if the plan exceeds the capacity.
  std::vector<std::size_t> offsets{};
  /// The largest offset plus size: the arena that this plan needs.
  std::size_t peak_bytes = 0;
  /// It is proved that no plan needs less.
  std::size_t lower_bound_bytes = 0;
  /// False only if it is proved that no plan fits the capacity, and empty if a limit came first. True without
  /// a capacity.
  std::optional<bool> fits{};
  /// The fullest moment, and the indices of the buffers that take space then, largest first. If no plan fits,
  /// they are those to blame.
  std::int64_t tightest_moment = 0;
  std::vector<std::size_t> tightest_buffers{};
  /// In the units of PlanOptions::work_limit.
  std::uint64_t work_done = 0;

  [[nodiscard]] bool is_optimal() const noexcept { return peak_bytes == lower_bound_bytes; }
};

/// Blocks until the answer is proved or a limit is reached. Every plan has passed check_plan.
///
/// Throws Error, naming the buffer's index, for a reversed lifetime, a gap outside its lifetime, an alignment
/// of zero, a misaligned pin, pinned buffers that collide, or sizes that add up to more than 2^60 bytes.
PLIMSOLL_API Plan make_plan(const std::vector<PlanBuffer>& buffers, const PlanOptions& options = {});

/// What is wrong with these offsets, or nothing. It shares no code with the solver.
PLIMSOLL_API std::optional<std::string> check_plan(const std::vector<PlanBuffer>& buffers,
                                                   const std::vector<std::size_t>& offsets,
                                                   std::optional<std::size_t> capacity_bytes = std::nullopt);

}  // namespace plimsoll
