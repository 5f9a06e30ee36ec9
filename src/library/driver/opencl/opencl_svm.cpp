#include "library/driver/opencl/opencl_svm.hpp"

#include <cstring>
#include <plimsoll/size.hpp>

#include "library/driver/opencl/opencl_order.hpp"

namespace plimsoll::detail::ocl {
namespace {

constexpr std::size_t svm_range_alignment = 4_KiB;

/// Each handle is an SvmRange. The map is never destroyed.
AllocationMap& svm_ranges() {
  static auto* const ranges = new AllocationMap;
  return *ranges;
}

}  // namespace

bool SvmRange::suits(const Context& context, std::size_t bytes, SharingRule rule) {
  // Commands on buffers cannot name such memory.
  if (uses_buffers(context.model()) || bytes > excess(context.facts().most_bytes, svm_range_alignment))
    return false;
  if (rule == SharingRule::in_turns) return (context.facts().svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) != 0;
  return context.model() != Model::coarse_svm && (context.facts().svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
}

const SvmRange* SvmRange::find(Address address) {
  return static_cast<const SvmRange*>(svm_ranges().find(address).value_or(Chunk{}).handle);
}

SvmRange::SvmRange(std::shared_ptr<const Context> context, std::size_t bytes, SharingRule rule)
    : context_{std::move(context)}, rule_{rule}, bytes_{bytes + svm_range_alignment} {
  const cl_bitfield grain = rule == SharingRule::at_once ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0;
  void* made = call(api().clSVMAlloc, context_->handle(), CL_MEM_READ_WRITE | grain, bytes_, 0U);
  if (made == nullptr) {
    throw DriverOutOfMemory{
        fmt::format("{} refused {} of shared virtual memory", context_->info().name, format_size(bytes))};
  }
  memory_ = {made, [owner = context_->handle()](void* owned) { quietly(api().clSVMFree, owner, owned); }};
  if (rule == SharingRule::in_turns) {
    queue_turn(Affinity::host, context_->internal_queue());
    await(end_of(context_->internal_queue()));
  }
  std::memset(made, 0, bytes_);
  svm_ranges().add({.range = {address(), bytes}, .handle = this});
}

SvmRange::~SvmRange() {
  svm_ranges().remove(address());
  if (rule_ != SharingRule::in_turns || side_ != Affinity::host) return;
  attempt([&] {
    queue_turn(Affinity::device, context_->internal_queue());
    await(end_of(context_->internal_queue()));
  });
}

Address SvmRange::address() const noexcept {
  return align_up(address_of(memory_.get()), svm_range_alignment);
}

void SvmRange::queue_turn(Affinity side, cl_command_queue queue) const {
  in_stream_order(queue, [&] {
    if (side == Affinity::device) {
      submit(api().clEnqueueSVMUnmap, queue, memory_.get());
    } else {
      submit(api().clEnqueueSVMMap, queue, CL_NON_BLOCKING, CL_MAP_READ | CL_MAP_WRITE, memory_.get(),
             bytes_);
    }
  });
}

void SvmRange::give_to(Affinity side, Driver& driver, NativeStream stream) {
  const std::lock_guard lock{mutex_};
  if (last_turn_) driver.order_after(stream, last_turn_);
  if (side == side_) return;
  queue_turn(side, as_queue(stream));
  side_ = side;
  last_turn_ = driver.fence_own_work(stream);
}

}  // namespace plimsoll::detail::ocl
