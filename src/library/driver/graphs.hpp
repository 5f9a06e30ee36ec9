#pragma once

#include <optional>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

struct Capture {
  std::uint64_t id = 0;
  /// It tells apart the streams that take part in one capture.
  std::uint64_t branch = 0;
};

/// A driver has this interface if its streams can capture their work as a graph. Driver's rules apply.
class Graphs {
 public:
  Graphs() = default;
  Graphs(const Graphs&) = delete;
  Graphs& operator=(const Graphs&) = delete;
  virtual ~Graphs() = default;

  /// Every allocation asks this. While it is true, the stream can be neither fenced nor asked for its id.
  [[nodiscard]] virtual bool is_capturing(NativeStream stream) noexcept = 0;
  /// Every free asks this. Unlike is_capturing it is safe after a reset, when the stream's handle must not be
  /// touched.
  [[nodiscard]] virtual bool is_gone_or_capturing(NativeStream stream) noexcept = 0;
  /// Returns the capture of a capturing stream, or nothing if it has failed.
  [[nodiscard]] virtual std::optional<Capture> capture_of(NativeStream stream) = 0;
  /// Calls `ended`, on any thread, when the graph being captured, its copies and their launches are gone.
  /// `ended` must not call the driver. This throws unless DeviceInfo::captures_graphs is set.
  virtual void when_graph_ends(NativeStream stream, const std::function<void()>& ended) = 0;
};

}  // namespace plimsoll::detail
