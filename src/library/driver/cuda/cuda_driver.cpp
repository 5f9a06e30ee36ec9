#include "library/driver/cuda/cuda_driver.hpp"

#include "support/os/fork.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

CudaDriver::CudaDriver(const CudaApi& api, const CudaDevice& device)
    : Driver{device.info, device.capabilities},
      Pages{this},
      api_{api},
      context_{std::make_shared<CudaContext>(api, device.handle)},
      device_{device},
      mappings_{std::make_shared<CudaMappings>(context_, device.handle)},
      helpers_{helpers_of(context_)} {
  provide({.pages = this, .graphs = this, .peers = this, .ipc = this});
}

CudaDriver::HelperTable& CudaDriver::all_helpers() {
  static auto* const helpers = new HelperTable;
  return *helpers;
}

CudaDriver::ContextHelpers& CudaDriver::helpers_of(const std::shared_ptr<const CudaContext>& context) {
  const std::lock_guard lock{process_mutex()};
  return all_helpers().try_emplace({&context->api(), context->id()}, context).first->second;
}

void CudaDriver::wait_for_all_work() {
  // Any other card may have a copy queued, with or without peer access.
  std::vector<CudaContextWait*> waits;
  {
    const std::lock_guard lock{process_mutex()};
    for (auto& [key, helpers] : all_helpers()) {
      if (key.first == &api_) waits.push_back(&helpers.context_wait);
    }
  }
  for (CudaContextWait* wait : waits) wait->run();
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
  // What cuMemAlloc's memory allows must be asked for when a page is made. It costs nothing.
  cu::AllocationProperties properties{
      .handle_types = capabilities().exports_pages ? cu::handle_type_descriptor : 0,
      .location = {cu::location_host_numa, device_.host_node}};
  if (kind.location == PageKind::Location::device) {
    constexpr std::size_t rdma_flag = 1;
    properties.location = {cu::location_device, device_.handle};
    properties.flags[rdma_flag] = device_.has_rdma_pages ? 1 : 0;
  }
  PageHandle page = 0;
  if (kind.location == PageKind::Location::host && properties.handle_types != 0) {
    // No attribute says whether the host's pages can be exported too.
    if (context_->call(api_.page_create, &page, bytes, &properties, 0U) == cu::success) return page;
    properties.handle_types = 0;
  }
  context_->checked(api_.page_create, &page, bytes, &properties, 0U);
  return page;
}

void CudaDriver::release_page(PageHandle page, std::size_t /*bytes*/) noexcept {
  context_->quietly(api_.page_release, page);
}

}  // namespace plimsoll::detail
