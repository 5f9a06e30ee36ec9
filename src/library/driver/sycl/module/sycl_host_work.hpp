#pragma once

#include <functional>

#include "library/driver/sycl/module/sycl_queue.hpp"

namespace plimsoll::detail {

/// Runs `task`, which may block, after the queue's earlier work and before its later work.
///
/// DPC++ runs the host_tasks of the whole process on one thread, unless SYCL_QUEUE_THREAD_POOL_SIZE says
/// otherwise. So on the OpenCL backend the task runs on a thread of ours, while a user event holds the queue.
/// Other backends get a host_task, and there a task that blocks delays those of all streams.
void run_on_host(SyclQueue& queue, std::function<void()> task);

}  // namespace plimsoll::detail
