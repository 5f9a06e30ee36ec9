#pragma once

#include <plimsoll/export.h>

#include <memory>
#include <plimsoll/stream.hpp>

namespace plimsoll {
namespace detail {
class Timeline;
}  // namespace detail

/// Lets graphs that are captured on one stream share memory. What one capture frees, later ones may use, for
/// their results too. So the graphs must never run at the same time, and a launch may overwrite the results
/// of the graphs that were captured after it.
///
/// A capture without a pool gets one of its own. The memory goes back when the pool's last graph and its
/// launches have ended, whether or not a handle remains. Copies name the same pool.
class PLIMSOLL_API GraphPool {
 public:
  /// While it lives, the captures of one stream draw on the pool. A raw stream must outlive it.
  class PLIMSOLL_API Attachment {
   public:
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment();

   private:
    friend class GraphPool;
    Attachment(const GraphPool& pool, const Stream& stream);
    Stream stream_;
  };

  GraphPool();
  GraphPool(const GraphPool&) noexcept = default;
  GraphPool& operator=(const GraphPool&) noexcept = default;
  ~GraphPool() = default;

  /// Call before the capture begins. It also lets the capture use the memory that `stream` has cached so far.
  [[nodiscard]] Attachment attach(const Stream& stream) const { return {*this, stream}; }

 private:
  std::shared_ptr<detail::Timeline> timeline_;
};

}  // namespace plimsoll
