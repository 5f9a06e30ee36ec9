#pragma once

#include "library/driver/sycl/module/sycl_runtime.hpp"
#include "library/math/backend.hpp"
#include "library/math/sycl/kernel_parts.hpp"

namespace plimsoll::detail::sycl_math {

/// The commands of one call, each after the one before, in a queue of either kind.
class Chain {
 public:
  /// Gives the commands that `work` adds their place, and turns SYCL's exceptions into Plimsoll's.
  template <class Work>
  static void of(Driver& driver, const Call& call, Work work) {
    sycl_runtime::checked("queue an operation", [&] {
      Chain chain{driver, call};
      work(chain);
      chain.finish();
    });
  }

  [[nodiscard]] sycl::queue& queue() const noexcept { return queue_; }

  /// `submit` is given the events to wait for, and returns that of its own end.
  template <class Submit>
  void then(Submit submit) {
    after_.assign(1, submit(std::as_const(after_)));
    is_implied_ = false;
  }

  /// The call's check can stop the kernel.
  template <class Kernel>
  void launch(Grid grid, const Kernel& kernel) {
    launch(grid, kernel, call_.scan_result.get());
  }
  template <class Kernel>
  void launch(Grid grid, const Kernel& kernel, const ScanResult* scan_result) {
    then([&](const Events& after) { return sycl_math::launch(queue_, after, grid, kernel, scan_result); });
  }

  void copy(void* to, const void* from, std::size_t bytes);
  /// Holds `memory` at least until the last command has finished.
  void keep_alive(std::shared_ptr<const void> memory);
  void clear(void* start, std::size_t bytes);

  /// Makes the events stand for all earlier work, also where the queue's order implies it.
  void spell_out();
  /// Holds the queue's later work back until the last command, which is another queue's.
  void rejoin();
  /// Blocks until the commands so far have finished.
  void wait();

 private:
  Chain(Driver& driver, const Call& call);
  void finish();
  void add_barrier();

  const Call& call_;
  sycl::queue& queue_;
  bool is_ordered_;
  bool is_implied_;
  Events after_;
};

}  // namespace plimsoll::detail::sycl_math
