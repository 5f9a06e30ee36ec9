#include <cstdlib>

#include "library/driver/host_task_queue.hpp"
#include "library/driver/sycl/module/sycl_opencl.hpp"
#include "library/driver/sycl/module/sycl_queue.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail {
namespace {

/// Holds the queue's later work back for as long as the result lives.
std::shared_ptr<void> hold_queue(SyclQueue& queue) {
  return sycl_runtime::checked("hold a queue back", [&] {
    const sycl_opencl::UserEvent blocker = sycl_opencl::make_user_event(queue.get_context());
    queue.hold_until(blocker.event);
    return blocker.trigger;
  });
}

/// Destroyed from the bottom up. The queue goes on first, as dropping what the task captured may wait for it.
struct HoldingTask {
  std::shared_ptr<void> exit_delay;
  std::function<void()> run;
  SyclEvent start;
  std::shared_ptr<void> blocker;
};

void run_while_queue_is_held(SyclQueue& queue, std::function<void()> task) {
  const auto holding =
      std::make_shared<HoldingTask>(HoldingTask{sycl_runtime::delay_exit(), std::move(task)});
  const std::lock_guard lock{queue.host_work_mutex()};
  holding->start = queue.mark();
  holding->blocker = hold_queue(queue);
  run_for_stream(nullptr, queue.id(), [holding] {
    attempt([&] { wait_for(holding->start); });  // Work that has failed is over too.
    if (!sycl_runtime::is_gone()) holding->run();
    holding->blocker.reset();
  });
}

bool has_one_host_task_thread() {
  const char* threads = std::getenv("SYCL_QUEUE_THREAD_POOL_SIZE");
  return threads == nullptr || to_unsigned(threads).value_or(1) <= 1;
}

/// A task may wait for work that was queued before it. Were it to take the only thread ahead of a task that
/// this work needs, neither would end, so all of them take that thread in the order of their submission.
void run_as_host_task(SyclQueue& queue, std::function<void()> task) {
  static const bool takes_turns = has_one_host_task_thread();
  static std::mutex mutex;
  static auto& previous = *new SyclEvent;  // Outlives users' globals.
  const std::lock_guard lock{mutex};
  const SyclEvent start = queue.mark();
  const SyclEvent end = sycl_runtime::queuing("queue a task", [&] {
    return sycl_runtime::own<sycl::event>(queue.submit([&](sycl::handler& group) {
      group.depends_on(*start);
      if (previous) group.depends_on(*previous);
      group.host_task(std::move(task));
    }));
  });
  if (takes_turns) previous = end;
  if (!queue.is_ordered()) queue.hold_until(*end);
}

}  // namespace

void run_on_host(SyclQueue& queue, std::function<void()> task) {
  sycl_runtime::refuse_if_gone();
  queue.forget_last_command();
  if (queue.get_backend() == sycl::backend::opencl) {
    run_while_queue_is_held(queue, std::move(task));
  } else {
    run_as_host_task(queue, std::move(task));
  }
  // The task is queued, so a failure must not make the caller think otherwise.
  attempt([&] { queue.seal(); });
}

}  // namespace plimsoll::detail
