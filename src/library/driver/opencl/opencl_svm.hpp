#pragma once

#include <atomic>
#include <mutex>

#include "library/driver/opencl/opencl_context.hpp"
#include "library/driver/shared_space.hpp"

namespace plimsoll::detail::ocl {

/// Shared virtual memory, which has one address on the host and on every device of its context.
///
/// Memory that is used at once is fine-grained. Memory that is used in turns is coarse-grained, and is mapped
/// while the host has it.
class SvmRange final : public SharedAllocation {
 public:
  /// Tells whether the context's device could use such a range.
  [[nodiscard]] static bool suits(const Context& context, std::size_t bytes, SharingRule rule);
  /// Returns the live range of any context that holds an address, or null.
  [[nodiscard]] static const SvmRange* find(Address address);

  SvmRange(std::shared_ptr<const Context> context, std::size_t bytes, SharingRule rule);
  ~SvmRange() override;

  [[nodiscard]] Address address() const noexcept override;
  [[nodiscard]] Affinity side() const noexcept override { return side_; }
  void give_to(Affinity side, Driver& driver, NativeStream stream) override;

  [[nodiscard]] bool belongs_to(const Context& context) const noexcept {
    return context.handle() == context_->handle();
  }

 private:
  void queue_turn(Affinity side, cl_command_queue queue) const;

  std::shared_ptr<const Context> context_;
  SharingRule rule_;
  /// It includes the room for alignment.
  std::size_t bytes_;
  std::shared_ptr<void> memory_;

  std::mutex mutex_;
  /// This is the side that has the memory once the queued turns have run.
  std::atomic<Affinity> side_{Affinity::host};
  std::shared_ptr<const Fence> last_turn_;
};

}  // namespace plimsoll::detail::ocl
