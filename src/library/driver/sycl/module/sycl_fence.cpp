#include "library/driver/sycl/module/sycl_fence.hpp"

#include "library/driver/host_task_queue.hpp"
#include "library/driver/polling.hpp"
#include "library/driver/runtime_task.hpp"

namespace plimsoll::detail {
namespace {

bool is_placed(const std::shared_future<SyclEvent>& mark) {
  return !mark.valid() || mark.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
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

  /// Tells whether a mark has been under way for too long. Its thread may then hold the queue's own lock.
  [[nodiscard]] bool is_held_up() {
    const std::lock_guard lock{mutex_};
    return !is_placed(overdue_);
  }

  /// Those who ask before the thread has begun share one mark, so a queue that is held up collects none.
  std::shared_future<SyclEvent> ask(SyclQueue& queue) {
    const std::lock_guard lock{mutex_};
    if (next_.valid()) return next_;
    const auto mark = std::make_shared<std::packaged_task<SyclEvent()>>([&queue] { return queue.mark(); });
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
    if (!is_held_up()) poll_within(limit, [&] { return is_placed(mark); });
    const std::lock_guard lock{mutex_};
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

void SyclFence::record_soon(NativeStream stream) {
  using namespace std::chrono_literals;
  move_to(stream, [](SyclQueue& queue) -> Point {
    QueueMarker& marker = queue.marker([] { return std::make_shared<QueueMarker>(); });
    const bool is_in_task = is_in_runtime_task();
    if (SyclEvent event = is_in_task || marker.is_held_up() ? nullptr : queue.native_mark()) return {event};
    const auto mark = marker.ask(queue);
    marker.await(mark, is_in_task ? 0ms : 500ms);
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
