// Page mapping.

#include "stand_in/hip/runtime.hpp"

using namespace plimsoll::test;
using plimsoll::detail::address_of;

namespace {

/// The page goes back to the card with its last owner.
using HeldPage = std::shared_ptr<void>;

struct AddressBlock {
  /// A page's memory stays taken for as long as addresses at which it was once mapped are reserved.
  std::vector<HeldPage> once_mapped{};
};

struct PageBooks {
  std::mutex mutex;
  std::map<Address, AddressBlock> reservations;
  std::map<hipMemGenericAllocationHandle_t, HeldPage> pages;

  auto& reservation_at(void* pointer) { return *std::prev(reservations.upper_bound(address_of(pointer))); }
};

PageBooks& books() {
  static auto* const instance = new PageBooks;
  return *instance;
}

bool is_valid(const hipMemAllocationProp& properties) {
  return properties.type == hipMemAllocationTypePinned &&
         properties.location.type == hipMemLocationTypeDevice;
}

bool is_one_mapping(void* pointer, size_t bytes) {
  return entry([&] {
           const Region& mapping = region_of(address_of(pointer), Region::Kind::mapping);
           if (mapping.range.bytes == bytes) return;
           mapping.owner->gpu.violate("one call covers several mappings");
           throw Failure{invalid_value};
         }) == cu::success;
}

/// ROCm adds up sizes from the reservation's first mapping on, wherever the range starts.
bool is_as_large_as_first_mapping(void* pointer, size_t bytes) {
  const std::lock_guard lock{books().mutex};
  const StateLock state_lock{state().mutex};
  return state().regions.lower_bound(books().reservation_at(pointer).first)->second.range.bytes == bytes;
}

}  // namespace

hipError_t hipMemGetAllocationGranularity(size_t* bytes, const hipMemAllocationProp* properties,
                                          hipMemAllocationGranularity_flags /*option*/) {
  *bytes = 4096;
  return noted(is_valid(*properties) ? hipSuccess : hipErrorInvalidValue);
}

hipError_t hipMemAddressReserve(void** pointer, size_t bytes, size_t /*alignment*/, void* hint,
                                unsigned long long flags) {
  const hipError_t error = as_cuda_into(pointer, cuMemAddressReserve, bytes, 0U, address_of(hint), flags);
  const std::lock_guard lock{books().mutex};
  if (error == hipSuccess) books().reservations[address_of(*pointer)] = {};
  return error;
}

hipError_t hipMemAddressFree(void* pointer, size_t bytes) {
  const std::lock_guard lock{books().mutex};
  books().reservations.erase(address_of(pointer));
  return as_cuda(cuMemAddressFree, address_of(pointer), bytes);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* page, size_t bytes,
                        const hipMemAllocationProp* properties, unsigned long long flags) {
  if (!is_valid(*properties)) return noted(hipErrorInvalidValue);
  const cu::AllocationProperties twin{.location = {cu::location_device, properties->location.id}};
  std::uint64_t made = 0;
  if (const hipError_t error = as_cuda(cuMemCreate, &made, bytes, &twin, flags)) return error;
  SimulatedGpu& gpu = static_cast<Context*>(context_for(properties->location.id))->gpu;
  // The twin's handles are offsets, which the two cards have in common.
  const HeldPage held{new std::uint64_t{made}, [&gpu](const std::uint64_t* owned) {
                        gpu.release_page(*owned);
                        delete owned;
                      }};
  *page = static_cast<hipMemGenericAllocationHandle_t>(held.get());
  const std::lock_guard lock{books().mutex};
  books().pages[*page] = held;
  return hipSuccess;
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t page) {
  const std::lock_guard lock{books().mutex};
  return noted(books().pages.erase(page) != 0 ? hipSuccess : hipErrorInvalidValue);
}

hipError_t hipMemMap(void* pointer, size_t bytes, size_t offset, hipMemGenericAllocationHandle_t page,
                     unsigned long long flags) {
  wait_for_blocking_streams();
  const std::lock_guard lock{books().mutex};
  const HeldPage& held = books().pages.at(page);
  const hipError_t error =
      as_cuda(cuMemMap, address_of(pointer), bytes, offset, *static_cast<std::uint64_t*>(held.get()), flags);
  if (error == hipSuccess) books().reservation_at(pointer).second.once_mapped.push_back(held);
  return error;
}

hipError_t hipMemUnmap(void* pointer, size_t bytes) {
  return is_one_mapping(pointer, bytes) ? as_cuda(cuMemUnmap, address_of(pointer), bytes)
                                        : noted(hipErrorInvalidValue);
}

hipError_t hipMemSetAccess(void* pointer, size_t bytes, const hipMemAccessDesc* users, size_t count) {
  if (!is_one_mapping(pointer, bytes) || !is_as_large_as_first_mapping(pointer, bytes))
    return noted(hipErrorInvalidValue);
  std::vector<cu::AccessDescription> twins;
  for (const hipMemAccessDesc& user : std::span{users, count})
    twins.push_back({{user.location.type, user.location.id}, user.flags});
  return as_cuda(cuMemSetAccess, address_of(pointer), bytes, twins.data(), count);
}
