#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <vector>

// Which steps happen before which. No device is involved.

namespace plimsoll::detail::job {

/// A step's index plus one. Zero is the time between runs, when all streams have met.
using Moment = std::uint32_t;
constexpr Moment never = UINT32_MAX;

/// A step as its order sees it.
struct StepOrder {
  std::size_t stream = 0;
  /// Earlier steps that must finish first.
  std::vector<Moment> follows{};
};

/// When something holds its bytes.
struct Lifetime {
  struct Start {
    std::size_t stream;
    Moment moment;
  };

  /// Its first and last use in the order of declaration: zero if it is there at the start of a run, and
  /// `never` if it is still there at the end.
  Moment first = 0;
  Moment last = never;
  /// This step and all later ones come after every use.
  Moment release = never;
  /// Its first use on each stream that has one.
  boost::container::small_vector<Start, 1> starts{};
  /// For each stream, the first step that comes after every use.
  boost::container::small_vector<Moment, 4> free_from{};

  [[nodiscard]] bool is_there_between_runs() const noexcept { return first == 0 || last == never; }
  [[nodiscard]] bool is_permanent() const noexcept { return first == 0 && last == never; }

  /// False only if every use of one happens before every use of the other.
  [[nodiscard]] bool meets(const Lifetime& other) const noexcept {
    return (is_there_between_runs() && other.is_there_between_runs()) ||
           !(precedes(other) || other.precedes(*this));
  }

 private:
  [[nodiscard]] bool precedes(const Lifetime& later) const noexcept {
    if (last >= later.first) return false;
    if (release <= later.first) return true;
    for (const Start& start : later.starts) {
      if (start.moment < free_from[start.stream]) return false;
    }
    return true;
  }
};

class Schedule {
 public:
  Schedule(std::span<const StepOrder> step_orders, std::size_t stream_count);

  /// The steps on other streams that one must wait for, less those that it follows anyway.
  [[nodiscard]] const std::vector<Moment>& waits_of(Moment moment) const { return waits_[moment - 1]; }
  /// `uses` ascend.
  [[nodiscard]] Lifetime lifetime_of(std::span<const Moment> uses, bool is_from_start = false,
                                     bool is_to_end = false) const;

 private:
  void find_waits(std::span<const StepOrder> step_orders);
  void find_successors();

  std::vector<std::size_t> stream_of_;
  /// The steps of each stream.
  std::vector<std::vector<Moment>> queues_;
  std::vector<std::vector<Moment>> waits_;
  /// For each step and each stream, the first step there that comes after it.
  std::vector<Moment> successors_;
};

}  // namespace plimsoll::detail::job
