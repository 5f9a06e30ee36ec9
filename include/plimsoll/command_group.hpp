#pragma once

#include <plimsoll/export.h>

#include <plimsoll/view.hpp>
#include <vector>

namespace plimsoll::detail {

/// Lives while plimsoll::submit builds and queues a SYCL command group. SYCL queues the command only after
/// the group's function has returned, so the views that this thread closes meanwhile stay open until the end.
class PLIMSOLL_API CommandGroup {
 public:
  /// Paces the stream, which must outlive the result.
  explicit CommandGroup(const Stream& stream);
  CommandGroup(const CommandGroup&) = delete;
  CommandGroup& operator=(const CommandGroup&) = delete;
  ~CommandGroup();

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  void close_at_end(RawView view) { views_.push_back(std::move(view)); }
  /// Closes the views, once the command is queued. `event` is its `sycl::event*`.
  void close_after(void* event) noexcept;

 private:
  const Stream& stream_;
  std::vector<RawView> views_;
};

}  // namespace plimsoll::detail
