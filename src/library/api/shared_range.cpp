#include <plimsoll/shared_range.hpp>

#include "library/api/submission.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/transfer/shared_memory.hpp"

namespace plimsoll {
namespace {

using detail::SharedMemory;

const SharedMemory& memory_of(const std::shared_ptr<SharedMemory>& memory) {
  if (!memory) detail::fail(ErrorCode::invalid_argument, "the SharedRange handle is empty");
  return *memory;
}

}  // namespace

SharedRange::SharedRange(std::size_t bytes, const std::vector<Device>& devices,
                         const SharedRangeOptions& options) {
  const detail::UnwindGuard guard;
  const auto core_of = [](const Device& device) { return detail::Access::core(device).shared_from_this(); };
  std::vector<std::shared_ptr<detail::DeviceCore>> cores(devices.size());
  std::ranges::transform(devices, cores.begin(), core_of);
  memory_ = SharedMemory::create(bytes, std::move(cores),
                                 options.own_pages ? core_of(options.own_pages) : nullptr, options.label);
}

void* SharedRange::data() const noexcept {
  return memory_ ? detail::pointer_to(memory_->range().address) : nullptr;
}

std::size_t SharedRange::size_bytes() const noexcept { return memory_ ? memory_->range().bytes : 0; }

void SharedRange::move_to_device(const Stream& stream, std::size_t offset, std::size_t bytes) const {
  const detail::UnwindGuard guard;
  memory_of(memory_).move(detail::stream_for_submission(stream), Affinity::device, offset, bytes);
}

void SharedRange::move_to_host(const Stream& stream, std::size_t offset, std::size_t bytes) const {
  const detail::UnwindGuard guard;
  memory_of(memory_).move(detail::stream_for_submission(stream), Affinity::host, offset, bytes);
}

}  // namespace plimsoll
