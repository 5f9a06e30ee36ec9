#include <plimsoll/graph_pool.hpp>
#include <plimsoll/stream.hpp>

#include "library/api/submission.hpp"
#include "library/device/late_errors.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/device/user_task.hpp"
#include "library/transfer/transfer.hpp"

namespace plimsoll {

using detail::Access;

void Stream::synchronize() const {
  const detail::UnwindGuard guard;
  detail::DeviceCore& core = Access::core(*this);
  core.refuse_after_fork();
  if (core.driver().is_gone()) return;
  const detail::ActiveStream active = core.activate(Access::ref(*this));
  if (active.is_capturing) {
    detail::fail(ErrorCode::invalid_argument, "a stream cannot be synchronised while it captures a graph");
  }
  if (active.timeline) {
    active.timeline->synchronize(handle_);
  } else {
    core.driver().synchronize(handle_);
  }
  if (detail::Backlog* backlog = Access::backlog(*this)) backlog->note_wait();
  detail::raise_late_error(&core, &handle_);
}

void Stream::wait_for(const Stream& other) const {
  const detail::UnwindGuard guard;
  detail::DeviceCore& core = Access::core(*this);
  detail::DeviceCore& other_core = Access::core(other);
  other_core.refuse_after_fork();
  if (&core == &other_core && handle_ == other.handle_) return;
  detail::stream_for_submission(*this).wait_for({other_core, Access::ref(other)});
}

void Stream::enqueue(std::function<void()> task) const {
  const detail::UnwindGuard guard;
  if (!task) detail::fail(ErrorCode::invalid_argument, "the task is empty");
  detail::stream_for_submission(*this).driver().enqueue(
      handle_, [run = std::make_shared<detail::UserTask>(std::move(task))] { (*run)(); });
}

void Stream::copy(Target to, Source from, std::size_t bytes) const {
  const Piece piece{to, from, bytes};
  copy(&piece, 1);
}

void Stream::copy(Target to, Pitch to_pitch, Source from, Pitch from_pitch, const Extent& extent) const {
  const detail::UnwindGuard guard;
  detail::copy_box(detail::stream_for_submission(*this), to, to_pitch, from, from_pitch, extent);
}

void Stream::copy(const Piece* pieces, std::size_t count) const {
  const detail::UnwindGuard guard;
  if (pieces == nullptr && count != 0)
    detail::fail(ErrorCode::invalid_argument, "the list of pieces is null");
  // A list is one submission: to count its pieces would make a long one wait for all earlier work.
  detail::copy_pieces(detail::stream_for_submission(*this), {pieces, count});
}

void Stream::fill(Target to, const void* pattern, std::size_t pattern_bytes, std::size_t count) const {
  const detail::UnwindGuard guard;
  detail::fill_pattern(detail::stream_for_submission(*this), to,
                       {static_cast<const std::uint8_t*>(pattern), pattern_bytes}, count);
}

void Stream::prefetch(const void* pointer, std::size_t bytes, Affinity to) const {
  const detail::UnwindGuard guard;
  if (bytes == 0) return;
  detail::Driver& driver = detail::stream_for_submission(*this).driver();
  const detail::Range range{detail::address_of(pointer), bytes};
  const auto chunk = driver.allocations().find(range.address);
  if (chunk && chunk->kind.memory == MemoryKind::managed && bytes <= chunk->range.end() - range.address) {
    driver.prefetch(handle_, range, to);
  } else if (!Access::core(*this).move_paged(range, to)) {
    detail::fail(
        ErrorCode::invalid_argument,
        "the {} bytes at {:#x} are not managed memory of {}, nor within one block of its device memory",
        bytes, range.address, driver.info().name);
  }
}

void Stream::limit_backlog(std::size_t submissions) const {
  const detail::UnwindGuard guard;
  Access::core(*this).refuse_after_fork();
  detail::Backlog* backlog = Access::backlog(*this);
  if (backlog == nullptr)
    detail::fail(ErrorCode::invalid_argument, "a raw stream cannot have a limit: wrap it");
  backlog->set_limit(submissions);
}

void Stream::pace(std::size_t submissions) const {
  const detail::UnwindGuard guard;
  detail::stream_for_submission(*this, submissions);
}

Device Stream::device() const { return Access::device(Access::core(*this).shared_from_this()); }

GraphPool::GraphPool() : timeline_{std::make_shared<detail::Timeline>()} {}

GraphPool::Attachment::Attachment(const GraphPool& pool, const Stream& stream) : stream_{stream} {
  const detail::UnwindGuard guard;
  detail::DeviceCore& core = Access::core(stream);
  if (!core.driver().info().captures_graphs) {
    detail::fail(ErrorCode::unsupported, "{} does not capture graphs", core.driver().info().name);
  }
  const detail::ActiveStream active = core.activate(Access::ref(stream));
  if (active.is_capturing)
    detail::fail(ErrorCode::invalid_argument, "attach a graph pool before the capture begins");
  // Once the capture has begun, the stream's cache could no longer get a fence.
  if (active.timeline) active.timeline->refresh(active.timeline->latest_epoch());
  core.streams().attach(this, stream.native(), pool.timeline_);
}

GraphPool::Attachment::~Attachment() {
  detail::attempt([&] {
    Access::core(stream_).refuse_after_fork();
    Access::core(stream_).streams().detach(this);
  });
}

}  // namespace plimsoll
