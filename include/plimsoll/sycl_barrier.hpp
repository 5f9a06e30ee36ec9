#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <sycl/platform.hpp>
#include <sycl/queue.hpp>
#include <vector>

namespace plimsoll::detail {

/// Makes the barriers of one queue. All of Plimsoll's come from here.
///
/// On an in-order queue, DPC++'s first adapter for Level Zero gives a barrier the event of the command before
/// it, and drops two references for each release of a completed barrier's event. So if a barrier of ours
/// shared one with the program's, a wait for that would abort. There any command is a barrier, and the event
/// of a copy is safe to share.
class SyclBarriers {
 public:
  explicit SyclBarriers(const sycl::queue& queue)
      : are_copies_{queue.is_in_order() && is_on_first_level_zero_adapter(queue)} {}

  /// Queues a command that comes after the queue's earlier work and the events, and before its later work.
  sycl::event submit(sycl::queue& queue, const std::vector<sycl::event>& after = {}) const {
    // The shortcut ext_oneapi_submit_barrier first asks whether the queue is empty. In DPC++ 2025.3 that
    // question reads an event that another thread's submission may be freeing.
    return queue.submit([&](sycl::handler& group) {
      // A barrier's own wait list would block the caller while an event is held up behind a host_task.
      group.depends_on(after);
      static std::array<std::byte, 2> unused{};
      if (are_copies_) {
        group.memcpy(&unused.front(), &unused.back(), 1);
      } else {
        group.ext_oneapi_barrier();
      }
    });
  }

 private:
  static bool is_on_first_level_zero_adapter(const sycl::queue& queue) {
    if (queue.get_backend() != sycl::backend::ext_oneapi_level_zero) return false;
    const std::string name = queue.get_device().get_platform().get_info<sycl::info::platform::name>();
    return name.size() < 2 || name.substr(name.size() - 2) != "V2";
  }

  bool are_copies_;
};

}  // namespace plimsoll::detail
