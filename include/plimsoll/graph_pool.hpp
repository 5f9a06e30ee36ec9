#pragma once

#include <plimsoll/export.h>

#include <memory>
#include <plimsoll/stream.hpp>

namespace plimsoll {
namespace detail {
class Timeline;
}  // namespace detail

/// Lets graphs that are captured on one stream, and never run at the same time, share their temporaries.
/// A capture without a pool gets one of its own. The memory goes back when the pool's last graph and
/// its launches have ended, whether or not a handle remains. Copies name the same pool.
class PLIMSOLL_API GraphPool {
 public:
  GraphPool();

  /// Call just before a capture begins on `stream`: that capture draws on this pool. It also lets the
  /// capture use the memory that `stream` has cached.
  void use_for_next_capture(const Stream& stream) const;

 private:
  std::shared_ptr<detail::Timeline> timeline_;
};

}  // namespace plimsoll
