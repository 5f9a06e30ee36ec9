#include "driver/cuda/cuda_driver.hpp"

#include <map>

#include "base/process.hpp"
#include "trace/tracer_link.hpp"

namespace plimsoll::detail {

CudaDriver::CudaDriver(const CudaApi& api, const CudaDevice& device)
    : Driver{device.info, device.capabilities},
      api_{api},
      context_{std::make_shared<CudaContext>(api, device.handle)},
      device_{device},
      mappings_{*context_, device.handle},
      tools_{tools_of(context_)} {}

CudaDriver::Tools& CudaDriver::tools_of(const std::shared_ptr<const CudaContext>& context) {
  const std::lock_guard lock{process_mutex()};
  static auto* tools = new std::map<std::pair<const CudaApi*, std::uint64_t>, Tools>;
  return tools->try_emplace({&context->api(), context->id()}, context).first->second;
}

std::size_t CudaDriver::free_bytes() {
  const HeapCall own;
  std::size_t free = 0;
  std::size_t total = 0;
  context_->checked(api_.memory_info, &free, &total);
  return free;
}

Address CudaDriver::take_addresses(std::size_t bytes, std::size_t alignment) {
  cu::Pointer address = 0;
  context_->checked(api_.address_reserve, &address, bytes, alignment, 0U, 0U);
  return address;
}

void CudaDriver::return_addresses(Range range) noexcept {
  context_->quietly(api_.address_free, range.address, range.bytes);
}

PageHandle CudaDriver::create_page(std::size_t bytes, PageKind kind) {
  const cu::AllocationProperties properties{
      .handle_types = kind.exportable ? cu::handle_type_descriptor : 0,
      .location = kind.location == PageKind::Location::host
                      ? cu::Location{cu::location_host_numa, device_.host_node}
                      : cu::Location{cu::location_device, device_.handle}};
  PageHandle page = 0;
  context_->checked(api_.page_create, &page, bytes, &properties, 0U);
  return page;
}

void CudaDriver::release_page(PageHandle page, std::size_t /*bytes*/) noexcept {
  context_->quietly(api_.page_release, page);
}

}  // namespace plimsoll::detail
