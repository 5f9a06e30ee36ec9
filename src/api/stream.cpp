#include <plimsoll/graph_pool.hpp>
#include <plimsoll/stream.hpp>

#include "device/access.hpp"

namespace plimsoll {

using detail::Access;

void Stream::synchronize() const {
  detail::DeviceCore& core = Access::core(*this);
  core.refuse_after_fork();
  if (core.driver().is_gone()) return;
  const detail::ActiveStream active = core.activate(Access::ref(*this));
  if (active.is_capturing) {
    detail::fail(ErrorCode::invalid_argument, "a stream cannot be synchronised while it captures a graph");
  }
  active.timeline->synchronize(handle_);
}

void Stream::wait_for(const Stream& other) const {
  detail::DeviceCore& core = Access::core(*this);
  detail::DeviceCore& other_core = Access::core(other);
  core.refuse_after_fork();
  other_core.refuse_after_fork();
  if (&core == &other_core && handle_ == other.handle_) return;
  const auto fence = other_core.driver().make_fence();
  fence->record(other.handle_);
  core.driver().order_after(handle_, fence);
}

void Stream::enqueue(std::function<void()> task) const {
  detail::DeviceCore& core = Access::core(*this);
  core.refuse_after_fork();
  if (!task) detail::fail(ErrorCode::invalid_argument, "the task is empty");
  core.driver().enqueue(handle_, std::move(task));
}

GraphPool::GraphPool() : timeline_{std::make_shared<detail::Timeline>()} {}

GraphPool::Attachment::Attachment(const GraphPool& pool, const Stream& stream) : stream_{stream} {
  detail::DeviceCore& core = Access::core(stream);
  if (!core.driver().info().captures_graphs) {
    detail::fail(ErrorCode::unsupported, "{} does not capture graphs", core.driver().info().name);
  }
  const detail::ActiveStream active = core.activate(Access::ref(stream));
  if (active.is_capturing)
    detail::fail(ErrorCode::invalid_argument, "attach a graph pool before the capture begins");
  // Once the capture has begun, the stream's cache could no longer get a fence.
  active.timeline->refresh(active.timeline->latest_epoch());
  core.streams().attach(this, stream.native(), pool.timeline_);
}

GraphPool::Attachment::~Attachment() {
  detail::attempt([&] {
    Access::core(stream_).refuse_after_fork();
    Access::core(stream_).streams().detach(this);
  });
}

}  // namespace plimsoll
