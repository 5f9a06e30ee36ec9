#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <plimsoll/sycl_barrier.hpp>
#include <sycl/queue.hpp>
#include <thread>
#include <vector>

#include "library/driver/driver.hpp"
#include "library/driver/sycl/module/sycl_place.hpp"
#include "library/driver/sycl/module/sycl_runtime.hpp"

namespace plimsoll::detail {

class QueueMarker;

/// A point in a queue's work.
using SyclEvent = std::shared_ptr<sycl::event>;

/// Given the event's place, these throw if its device has hung.
[[nodiscard]] bool has_happened(const SyclEvent& event, const SyclPlace* place = nullptr);
void wait_for(const SyclEvent& event, const SyclPlace* place = nullptr);

/// What a NativeStream points to: a queue, to those who use it. Thread-safe.
class SyclQueue : public sycl::queue, public std::enable_shared_from_this<SyclQueue> {
 public:
  /// A new in-order queue.
  static std::shared_ptr<SyclQueue> create(const SyclPlace& place);
  /// A copy of the caller's. Its asynchronous errors stay with the caller's handler.
  explicit SyclQueue(const sycl::queue& theirs);

  [[nodiscard]] NativeStream handle() noexcept { return static_cast<sycl::queue*>(this); }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] bool is_ordered() const noexcept { return is_ordered_; }

  /// See SyclBarriers::submit. It throws SYCL's own exceptions.
  sycl::event barrier(const std::vector<sycl::event>& after = {}) { return barriers_.submit(*this, after); }
  /// Comes after all earlier work and before all later work, and happens without anyone waiting for it.
  [[nodiscard]] SyclEvent mark();
  /// Returns a mark that needs neither a barrier nor DPC++'s scheduler, or null if the queue has none to
  /// give.
  [[nodiscard]] SyclEvent native_mark();
  /// Returns what `make` gave at the first call.
  template <class Make>
  [[nodiscard]] QueueMarker& marker(Make make) {
    std::call_once(has_marker_, [&] { marker_ = make(); });
    return *marker_;
  }
  /// Returns the offered end of this thread in place of a mark, or null if there is none that will do.
  [[nodiscard]] SyclEvent offered_mark();
  /// Blocks until all earlier work has finished, or throws if the place's device has hung.
  void finish(const SyclPlace& place);
  /// Sends off the commands that a back end has batched. Asking for their status need not do that.
  void flush();
  /// Throws if the calling thread is building a command group that was not expected. The queue must be one
  /// that gets no host_task. `action` is what the caller was about to do.
  void refuse_unexpected_group(std::string_view action);
  /// Holds all later work back, once `seal` has followed.
  void hold_until(const sycl::event& event);
  /// On an out-of-order queue, keeps the program's later commands behind the work so far, or at least behind
  /// `enough`. DPC++ keeps a barrier from the back end while a host_task is pending before it, and lets
  /// `queue.memcpy` and `queue.memset` pass meanwhile. Only blocking the caller can prevent that. As the task
  /// may be waiting for the caller, this gives way after a time, and says so.
  void seal(const SyclEvent& enough = nullptr);

  /// Gives the commands that `submit` queues a place in the stream, even if the queue is out of order. They
  /// must depend on the events that it is given, as they too could pass a barrier. It returns the event
  /// of the last.
  template <class Submit>
  void in_order(std::string_view action, Submit submit) {
    sycl::event last = sycl_runtime::queuing(action, [&] {
      std::vector<sycl::event> after;
      if (!is_ordered_) after.push_back(barrier());
      return submit(static_cast<sycl::queue&>(*this), after);
    });
    if (is_ordered_) set_last_command(std::move(last));
    seal();
  }
  /// Returns a fence that costs no command, if this thread's `in_order` was the last thing that Plimsoll
  /// queued here. Otherwise it returns null.
  [[nodiscard]] std::shared_ptr<Fence> fence_last_command(const SharedPlace& place);
  /// Call it whenever Plimsoll queues something in another way.
  void forget_last_command() { set_last_command(std::nullopt); }

  /// Throws the first asynchronous error since the last call.
  void report_failure();

  /// Held while host work is queued, so that it runs in the order of its places in the queue.
  [[nodiscard]] std::mutex& host_work_mutex() noexcept { return host_work_mutex_; }

 private:
  struct Failure {
    std::mutex mutex;
    std::optional<std::string> message;
  };

  /// Returns an event that the back end has for all work so far, if one can be had without a barrier.
  std::optional<sycl::event> native_end();
  SyclEvent flushed(sycl::event end);
  void set_last_command(std::optional<sycl::event> event);

  std::uint64_t id_;
  bool is_ordered_;
  bool is_on_cpu_;
  SyclBarriers barriers_;
  std::mutex last_command_mutex_;
  std::optional<sycl::event> last_command_;
  std::thread::id last_commands_thread_;
  std::shared_ptr<Failure> failure_;
  std::mutex host_work_mutex_;
  std::mutex stalled_mutex_;
  /// The barrier at which `seal` last gave way. Until it has happened, to wait again would be in vain.
  SyclEvent stalled_;
  std::once_flag has_marker_;
  std::shared_ptr<QueueMarker> marker_;
};

/// See CommandGroups::offer_end.
struct OfferedEnd {
  NativeStream stream = nullptr;
  const sycl::event* event = nullptr;
};
inline thread_local OfferedEnd offered_end;

/// The null stream stands for the default one.
inline SyclQueue& queue_behind(NativeStream stream, SyclQueue& default_queue) noexcept {
  return stream == nullptr ? default_queue : static_cast<SyclQueue&>(*static_cast<sycl::queue*>(stream));
}

/// Runs `task`, which may block, after the queue's earlier work and before its later work.
///
/// DPC++ runs the host_tasks of the whole process on one thread, unless SYCL_QUEUE_THREAD_POOL_SIZE says
/// otherwise. So on the OpenCL backend the task runs on a thread of ours, while a user event holds the queue.
/// Other backends get a host_task, and there a task that blocks delays those of all streams.
void run_on_host(SyclQueue& queue, std::function<void()> task);

}  // namespace plimsoll::detail
