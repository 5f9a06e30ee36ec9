#pragma once

#include <boost/icl/interval_set.hpp>
#include <memory>
#include <plimsoll/buffer.hpp>

#include "library/transfer/device_stream.hpp"
#include "support/base/range_map.hpp"

namespace plimsoll::detail {

/// An interval holds offsets in a buffer. A set of them joins neighbours.
using ByteInterval = boost::icl::right_open_interval<std::size_t>;
using ByteIntervals = boost::icl::interval_set<std::size_t, std::less, ByteInterval>;

inline Range range_of(ByteInterval interval) noexcept { return between(interval.lower(), interval.upper()); }

struct WorkEnd {
  /// After a failure it waits for the work, and the result is empty.
  static WorkEnd of(const DeviceStream& stream, std::shared_ptr<Fence> spare = nullptr) noexcept;

  SyncPoint point{};
  /// A sync point gets its fence only when it is waited for, and by then the stream may have been given work
  /// that waits for the waiter. So this is recorded at once. It is null while the stream captures.
  std::shared_ptr<Fence> fence{};
  /// The work is on a stream of Plimsoll's own.
  bool is_move = false;
};

/// Lists the closed views and the moves that may still touch one replica. A reader follows the earlier
/// writers of its bytes, a writer follows their readers too, and neither waits for anything else.
class Uses {
 public:
  /// The work must already be ordered after the uses that it conflicts with.
  void add(const WorkEnd& end, ByteInterval interval, Intent intent) noexcept;
  /// Does the same for all that the stream has been given.
  void add(const DeviceStream& stream, ByteInterval interval, Intent intent) noexcept;
  void add(const Uses& others);

  /// Holds the stream back until the bytes are ready for it.
  void hold_back(const DeviceStream& stream, ByteInterval interval, Intent intent);
  /// Returns the unfinished uses that a new one must follow.
  [[nodiscard]] Uses before(ByteInterval interval, Intent intent);
  void wait() const;
  void drop_finished() noexcept;

  [[nodiscard]] bool empty() const noexcept { return uses_.empty(); }
  /// Tells whether a stream of the program's other than `own` has an unfinished use.
  [[nodiscard]] bool is_busy_beside(const Timeline* own) const noexcept;
  /// Returns a number for the stream of one of the uses. The list must not be empty.
  [[nodiscard]] std::uint64_t any_stream() const noexcept {
    return address_of(uses_.any().end.point.timeline.get());
  }
  /// Returns the work for a free after which the uses' own stream can reuse the memory at once.
  [[nodiscard]] SyncPoints points() const;
  /// Returns the work for a free after which any stream waits for these uses and for no later work.
  [[nodiscard]] SyncPoints exact_points(const StreamTable& streams) const;

 private:
  struct Use {
    WorkEnd end;
    ByteInterval interval;
    bool writes = false;

    [[nodiscard]] bool precedes(ByteInterval other, Intent intent) const noexcept {
      return (writes || intent != Intent::read) && boost::icl::intersects(interval, other);
    }
    /// Tells whether all that must follow this use will follow the later one anyway.
    [[nodiscard]] bool is_covered_by(const Timeline* stream, ByteInterval later,
                                     Intent intent) const noexcept {
      return boost::icl::contains(later, interval) &&
             (intent != Intent::read || (!writes && end.point.timeline.get() == stream));
    }
    [[nodiscard]] bool is_finished() const noexcept;
    [[nodiscard]] SyncPoints points() const;
  };

  RangeMap<Use> uses_;
  std::size_t sweep_at_ = 0;
};

}  // namespace plimsoll::detail
