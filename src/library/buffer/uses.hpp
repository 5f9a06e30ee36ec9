#pragma once

#include <boost/icl/interval_set.hpp>
#include <memory>
#include <plimsoll/buffer.hpp>
#include <vector>

#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// Offsets in a buffer. Neighbours are joined.
using Stretch = boost::icl::right_open_interval<std::size_t>;
using Stretches = boost::icl::interval_set<std::size_t, std::less, Stretch>;

/// The end of some work on a stream.
struct WorkEnd {
  /// After a failure it waits for the work, and the result is empty.
  static WorkEnd of(const DeviceStream& stream, std::shared_ptr<Fence> spare = nullptr) noexcept;

  SyncPoint point{};
  /// A sync point gets its fence only when it is waited for, and by then the stream may have been given work
  /// that waits for the waiter. So this is recorded at once. Null while the stream captures.
  std::shared_ptr<Fence> fence{};
  /// It is on a stream of Plimsoll's own.
  bool is_move = false;
};

/// The closed views and the moves that may still touch one replica. A reader follows the earlier writers of
/// its bytes, a writer follows their readers too, and neither waits for anything else.
class Uses {
 public:
  /// The work has followed all that it had to.
  void add(const WorkEnd& end, Stretch stretch, Intent intent) noexcept;
  /// The same for all that the stream has been given.
  void add(const DeviceStream& stream, Stretch stretch, Intent intent) noexcept;
  void add(const Uses& others);

  /// Holds the stream back until the bytes are ready for it.
  void hold_back(const DeviceStream& stream, Stretch stretch, Intent intent);
  /// The unfinished ones that such a use must follow.
  [[nodiscard]] Uses before(Stretch stretch, Intent intent);
  void wait() const;
  void drop_finished() noexcept;

  [[nodiscard]] bool empty() const noexcept { return uses_.empty(); }
  /// Whether a stream of the program's other than `own` has one that is unfinished.
  [[nodiscard]] bool is_busy_beside(const Timeline* own) const noexcept;
  /// The stream of the oldest, as a number. There is one.
  [[nodiscard]] std::uint64_t first_stream() const noexcept {
    return address_of(uses_.front().end.point.timeline.get());
  }
  /// For a free after which their own stream can reuse the memory at once.
  [[nodiscard]] SyncPoints points() const;
  /// For a free after which any stream waits for these and for no later work.
  [[nodiscard]] SyncPoints exact_points(const StreamTable& streams) const;

 private:
  struct Use {
    WorkEnd end;
    Stretch stretch;
    bool writes = false;

    [[nodiscard]] bool precedes(Stretch other, Intent intent) const noexcept {
      return (writes || intent != Intent::read) && boost::icl::intersects(stretch, other);
    }
    /// Whoever must follow this one then follows the later use anyway.
    [[nodiscard]] bool is_covered_by(const Timeline* stream, Stretch later, Intent intent) const noexcept {
      return boost::icl::contains(later, stretch) &&
             (intent != Intent::read || (!writes && end.point.timeline.get() == stream));
    }
    [[nodiscard]] bool is_finished() const noexcept;
    [[nodiscard]] SyncPoints points() const;
  };

  std::vector<Use> uses_;
  std::size_t sweep_at_ = 0;
};

}  // namespace plimsoll::detail
