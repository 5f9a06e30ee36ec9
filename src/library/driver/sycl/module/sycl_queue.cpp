#include "library/driver/sycl/module/sycl_queue.hpp"

#include <atomic>
#include <cstdio>
#include <sycl/properties/queue_properties.hpp>

#include "library/driver/polling.hpp"
#include "library/driver/sycl/module/sycl_opencl.hpp"

namespace plimsoll::detail {
namespace {

std::atomic<std::uint64_t> last_queue_id{0};

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

/// Stands for a command that may not have been sent off yet. To do that at once would wake a thread of the
/// runtime's, which takes longer than a small copy.
class CommandFence final : public Fence {
 public:
  CommandFence(SharedPlace place, std::weak_ptr<SyclQueue> queue, SyclEvent event)
      : place_{std::move(place)}, queue_{std::move(queue)}, event_{std::move(event)} {}

  void record(NativeStream /*stream*/) override {
    fail(ErrorCode::unsupported, "the fence of one command cannot be moved");
  }
  [[nodiscard]] bool is_done() const override {
    if (has_happened(event_, place_.get())) return true;
    // A queue that is gone was flushed when it was retired.
    if (const auto queue = is_flushed_.exchange(true) ? nullptr : queue_.lock()) queue->flush();
    return false;
  }
  void wait() const override {
    poll_until([&] { return is_done(); });
  }

 private:
  SharedPlace place_;
  std::weak_ptr<SyclQueue> queue_;
  SyclEvent event_;
  mutable std::atomic<bool> is_flushed_{false};
};

}  // namespace

bool has_happened(const SyclEvent& event, const SyclPlace* place) {
  if (!event || sycl_runtime::is_gone()) return true;
  return sycl_runtime::checked("query an event", [&] {
    using Status = sycl::info::event_command_status;
    const Status status = event->get_info<sycl::info::event::command_execution_status>();
    if (status == Status::submitted || status == Status::running) {
      if (place != nullptr) sycl_runtime::refuse_if_lost(place->device);
      return false;
    }
    if (status != Status::complete) event->wait();  // The command has failed, and the wait says how.
    return true;
  });
}

// It polls. While event::wait waits for a command that is held up behind a host_task, DPC++ keeps its
// scheduler locked, and no thread can submit anything.
void wait_for(const SyclEvent& event, const SyclPlace* place) {
  poll_until([&] { return has_happened(event, place); });
}

std::shared_ptr<SyclQueue> SyclQueue::create(const SyclPlace& place) {
  const auto failure = std::make_shared<Failure>();
  // It must not throw, as the runtime also calls it from destructors.
  const sycl::async_handler keep_first = [failure](const sycl::exception_list& errors) {
    const std::lock_guard lock{failure->mutex};
    if (!failure->message && errors.size() != 0) failure->message = message_of(*errors.begin());
  };
  auto created = sycl_runtime::checked("create a queue", [&] {
    return sycl_runtime::own<SyclQueue>(
        sycl::queue{place.context, place.device, keep_first, {sycl::property::queue::in_order{}}});
  });
  created->failure_ = failure;
  return created;
}

SyclQueue::SyclQueue(const sycl::queue& theirs)
    : sycl::queue{theirs},
      id_{++last_queue_id},
      is_ordered_{theirs.is_in_order()},
      is_on_cpu_{theirs.get_device().is_cpu()},
      barriers_{theirs} {}

// An in-order queue answers with a new marker, which takes a third of a barrier's time. Behind a host_task it
// answers with its last command, which then has a wait list. That will not do: an empty command group there
// counts as finished while the commands before it still run.
std::optional<sycl::event> SyclQueue::native_end() {
  // On Level Zero the marker blocks the caller until the queue is empty.
  if (!is_ordered_ || get_backend() == sycl::backend::ext_oneapi_level_zero) return std::nullopt;
  return sycl_runtime::checked("queue a marker", [&] {
    std::optional<sycl::event> last = ext_oneapi_get_last_event();
    return last && last->get_wait_list().empty() ? last : std::nullopt;
  });
}

SyclEvent SyclQueue::flushed(sycl::event end) {
  auto event = sycl_runtime::own<sycl::event>(std::move(end));
  flush();
  return event;
}

SyclEvent SyclQueue::native_mark() {
  std::optional<sycl::event> end = native_end();
  return end ? flushed(std::move(*end)) : nullptr;
}

SyclEvent SyclQueue::mark() {
  if (SyclEvent event = native_mark()) return event;
  return flushed(sycl_runtime::queuing("queue a barrier", [&] { return barrier(); }));
}

SyclEvent SyclQueue::offered_mark() {
  if (!is_ordered_ || offered_end.stream != handle()) return nullptr;
  auto event = sycl_runtime::own<sycl::event>(*offered_end.event);
  // An event that has happened may be that of an empty group, which need not come after the earlier work.
  if (!event->get_wait_list().empty() || has_happened(event)) return nullptr;
  flush();
  return event;
}

void SyclQueue::finish(const SyclPlace& place) {
  // A processor's runtime runs short commands on the thread that blocks for them, which saves two hand-overs.
  if (std::optional<sycl::event> end = is_on_cpu_ ? native_end() : std::nullopt) {
    sycl_runtime::checked("wait for a queue", [&] { end->wait(); });
  } else {
    wait_for(mark(), &place);
  }
}

void SyclQueue::flush() {
  sycl_runtime::checked("flush a queue", [&] {
    if (get_backend() == sycl::backend::opencl) {
      sycl_opencl::flush(*this);
    } else {
      ext_oneapi_prod();
    }
  });
}

// A copy of no bytes never reaches the back end, and yet DPC++ refuses it inside a command group.
void SyclQueue::refuse_unexpected_group(std::string_view action) {
  if (!sycl_runtime::is_group_expected) sycl_runtime::checked(action, [&] { memcpy(nullptr, nullptr, 0); });
}

void SyclQueue::set_last_command(std::optional<sycl::event> event) {
  const std::lock_guard lock{last_command_mutex_};
  last_command_.swap(event);
  last_commands_thread_ = std::this_thread::get_id();
}

std::shared_ptr<Fence> SyclQueue::fence_last_command(const SharedPlace& place) {
  const std::lock_guard lock{last_command_mutex_};
  if (last_commands_thread_ != std::this_thread::get_id() || !last_command_) return nullptr;
  SyclEvent event = sycl_runtime::own<sycl::event>(*last_command_);
  return std::make_shared<CommandFence>(place, weak_from_this(), std::move(event));
}

void SyclQueue::hold_until(const sycl::event& event) {
  forget_last_command();
  sycl_runtime::queuing("queue a wait", [&] { barrier({event}); });
}

void SyclQueue::seal(const SyclEvent& enough) {
  using namespace std::chrono_literals;
  if (is_ordered_) return;
  SyclEvent last;
  // The runtime gives a barrier a wait list only for commands that the back end has not got yet.
  const auto is_sealed = [&] {
    return sycl_runtime::queuing("queue a barrier", [&] {
      last = sycl_runtime::own<sycl::event>(barrier());
      return last->get_wait_list().empty();
    });
  };
  if (is_sealed()) return;
  if (const std::lock_guard lock{stalled_mutex_}; !has_happened(stalled_)) return;
  // Each look costs a barrier, and DPC++ is slow with many behind a host_task, so looks become rare.
  const auto start = std::chrono::steady_clock::now();
  for (std::chrono::nanoseconds waited{0}; waited < 3s; waited = std::chrono::steady_clock::now() - start) {
    if (is_sealed() || (enough && has_happened(enough))) return;
    std::this_thread::sleep_for(20us + (waited / 4));
  }
  const std::lock_guard lock{stalled_mutex_};
  if (!std::exchange(stalled_, last)) {
    std::fputs(
        "plimsoll: a host task has held an out-of-order SYCL queue for 3 s, so Plimsoll no longer waits for "
        "it. Until it ends, a queue.memcpy or queue.memset without events can overtake Plimsoll's work\n",
        stderr);
  }
}

void SyclQueue::report_failure() {
  if (!failure_ || sycl_runtime::is_gone()) return;
  sycl_runtime::checked("collect errors", [&] { throw_asynchronous(); });
  const std::lock_guard lock{failure_->mutex};
  if (const auto message = std::exchange(failure_->message, std::nullopt)) {
    fail(ErrorCode::driver_failure, "work on a SYCL queue failed: {}", *message);
  }
}

}  // namespace plimsoll::detail
