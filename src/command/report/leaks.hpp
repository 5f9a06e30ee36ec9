#pragma once

#include <array>
#include <optional>
#include <vector>

#include "command/report/amounts.hpp"
#include "command/report/libraries.hpp"

namespace plimsoll::detail::report {

/// How far a process has come, by several measures.
struct Clock {
  std::uint64_t time_ns = 0;
  std::uint64_t commands = 0;
  std::uint64_t kernels = 0;
  /// Allocations that came right after a free.
  std::uint64_t turnovers = 0;
  /// Waits and downloads that were the first after a kernel.
  std::uint64_t kernel_waits = 0;
  std::uint64_t kernel_downloads = 0;
};

/// When the number of blocks or objects from one place reached new heights. A *round* is a new height with
/// work between it and the one before.
class GrowthHistory {
 public:
  /// What counts as work, from the best evidence to the weakest.
  enum class Measure : std::uint8_t { kernels, commands, turnovers };

  struct Suspect {
    Clock end;
    Callers callers;
    bool is_event = false;
    bool has_one_size = false;
    /// What the program never gave up, and what it had when it did its last work.
    Amount kept;
    Amount at_last_work;
    /// Clock::kernels when the stack that had given the last kernel before the last height was last used.
    std::uint64_t loop_end = 0;
  };
  struct Leak {
    Amount amount;
    std::uint64_t rounds = 0;
    std::uint64_t duration_ns = 0;
    Measure measure = Measure::kernels;
    bool lasts_to_the_end = true;
  };

  /// `before` is what the place held without the block that makes the new height.
  void add(const Clock& now, Amount before);
  [[nodiscard]] std::optional<Leak> find_leak(const Suspect& suspect) const;

 private:
  /// A round, which also stands for those since the mark before.
  struct Mark {
    Clock clock;
    Amount before;
    /// Counted from the first mark.
    std::uint64_t rounds = 0;
    std::uint64_t waited_rounds = 0;
    std::uint64_t downloading_rounds = 0;
    std::uint64_t longest_round = 0;
    std::uint64_t shortest_round = 0;
  };
  struct Marks {
    /// Most new heights change only this, and so touch no other memory.
    Mark last;
    /// A power of two. `earlier` has a mark for every so many rounds.
    std::uint64_t stride = 1;
    std::vector<Mark> earlier;

    void advance(Mark next);
  };
  class Stretch;

  bool has_height_ = false;
  std::array<Marks, 3> marks_;
};

}  // namespace plimsoll::detail::report
