#include "library/driver/sycl/module/sycl_fence.hpp"

#include <atomic>

#include "library/driver/host_task_queue.hpp"
#include "library/driver/polling.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

bool is_placed(const std::shared_future<SyclEvent>& mark) {
  return !mark.valid() || mark.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
}

// A barrier that the scheduler holds up keeps its queue locked, and a native mark needs that lock. Several
// SyclQueues can stand for one queue, so the two ways exclude each other in the whole process.
std::atomic<unsigned> direct_marks{0};
std::atomic<unsigned> marks_of_helpers{0};

/// Returns null where the caller needs a QueueMarker.
SyclEvent mark_directly(SyclQueue& queue) {
  ++direct_marks;
  const ScopeExit done{[] { --direct_marks; }};
  return marks_of_helpers == 0 ? queue.native_mark() : nullptr;
}

SyclEvent mark_as_helper(SyclQueue& queue) {
  ++marks_of_helpers;
  const ScopeExit done{[] { --marks_of_helpers; }};
  poll_until([] { return direct_marks == 0; });
  return queue.mark();
}

}  // namespace

/// Marks one queue on a thread of its own, where it does no harm if DPC++'s scheduler keeps the call waiting.
/// It is thread-safe.
class QueueMarker {
 public:
  QueueMarker() = default;
  QueueMarker(const QueueMarker&) = delete;
  QueueMarker& operator=(const QueueMarker&) = delete;
  ~QueueMarker() { worker_->close(); }

  /// Those who ask before the thread has begun share one mark, so a queue that is held up collects none.
  std::shared_future<SyclEvent> ask(SyclQueue& queue) {
    const std::lock_guard lock{mutex_};
    if (next_.valid()) return next_;
    const auto mark =
        std::make_shared<std::packaged_task<SyclEvent()>>([&queue] { return mark_as_helper(queue); });
    worker_->push([this, mark, owner = queue.shared_from_this(), delay = sycl_runtime::delay_exit()] {
      {
        const std::lock_guard begin{mutex_};
        next_ = {};
      }
      (*mark)();
    });
    return next_ = mark->get_future();
  }

  /// Waits long enough for a thread that is only slow, unless an earlier mark is held up already.
  void await(const std::shared_future<SyclEvent>& mark, std::chrono::milliseconds limit) {
    std::unique_lock lock{mutex_};
    if (!is_placed(overdue_)) return;
    lock.unlock();
    poll_within(limit, [&] { return is_placed(mark); });
    lock.lock();
    if (!is_placed(mark)) overdue_ = mark;
  }

 private:
  std::shared_ptr<HostTaskQueue> worker_ = std::make_shared<HostTaskQueue>();
  std::mutex mutex_;
  std::shared_future<SyclEvent> next_;
  std::shared_future<SyclEvent> overdue_;
};

template <class Mark>
void SyclFence::move_to(NativeStream stream, Mark mark) {
  Point point;
  if (!sycl_runtime::is_gone()) {
    SyclQueue& queue = queue_behind(stream, *default_queue_);
    point.event = queue.offered_mark();
    if (!point.event) {
      // The fence would come before the group's command, which the caller may think of as queued.
      idle_queue_->refuse_unexpected_group("mark the end of a stream's work");
      point = mark(queue);
    }
  }
  const std::lock_guard lock{mutex_};
  std::swap(point_, point);
}

void SyclFence::record(NativeStream stream) {
  move_to(stream, [](SyclQueue& queue) { return Point{queue.mark()}; });
}

void SyclFence::record_soon(NativeStream stream, bool is_for_task) {
  using namespace std::chrono_literals;
  move_to(stream, [&](SyclQueue& queue) -> Point {
    if (SyclEvent event = is_for_task ? nullptr : mark_directly(queue)) return {event};
    QueueMarker& marker = queue.marker([] { return std::make_shared<QueueMarker>(); });
    const auto mark = marker.ask(queue);
    marker.await(mark, is_for_task ? 0ms : 500ms);
    return {nullptr, mark};
  });
}

SyclFence::Point SyclFence::point() const {
  if (sycl_runtime::is_gone()) return {};
  const std::lock_guard lock{mutex_};
  return point_;
}

bool SyclFence::is_done() const {
  const auto [event, late_event] = point();
  return is_placed(late_event) && has_happened(late_event.valid() ? late_event.get() : event, place_.get());
}

void SyclFence::wait() const { wait_for(event(), place_.get()); }

SyclEvent SyclFence::event() const {
  const auto [event, late_event] = point();
  return late_event.valid() ? late_event.get() : event;
}

}  // namespace plimsoll::detail
