#include "library/driver/opencl/opencl_context.hpp"

#include <algorithm>

namespace plimsoll::detail::ocl {

Context::Context(Description description, cl_context context, cl_device_id device)
    : description_{std::move(description)},
      extensions_{extensions_of(facts().platform)},
      device_{share(device, api().clRetainDevice, api().clReleaseDevice)},
      context_{share(context, api().clRetainContext, api().clReleaseContext)},
      internal_queue_{make_queue()} {
  const auto members = ask_list<cl_device_id>(api().clGetContextInfo, context, CL_CONTEXT_DEVICES);
  auto member = std::ranges::find(members, device);
  // PoCL lists the whole device in place of its parts.
  if (member == members.end()) member = std::ranges::find(members, facts().device);
  if (member != members.end()) position_ = static_cast<std::size_t>(member - members.begin());
}

Owned<cl_command_queue> Context::make_queue() const {
  return own(create(api().clCreateCommandQueue, handle(), device(), cl_bitfield{0}),
             api().clReleaseCommandQueue);
}

Address Context::start_of(cl_mem buffer) const {
  const auto addresses = ask_list<Address>(api().clGetMemObjectInfo, buffer, CL_MEM_DEVICE_ADDRESS_EXT);
  if (position_ >= addresses.size())
    fail(ErrorCode::driver_failure, "a buffer has no address on {}", info().name);
  return addresses[position_];
}

Location Context::location_in(const Chunk& chunk, Address address) const {
  auto* const buffer = static_cast<cl_mem>(chunk.handle);
  return {buffer, address - (model() == Model::buffers ? chunk.range.address : start_of(buffer))};
}

ForeignMemory Context::classify(Address address) const {
  cl_uint type = 0;
  if (model() != Model::usm || call(extensions_.clGetMemAllocInfoINTEL, handle(), pointer_to(address),
                                    CL_MEM_ALLOC_TYPE_INTEL, sizeof type, &type, nullptr) != CL_SUCCESS) {
    return ForeignMemory::unknown;
  }
  if (type == CL_MEM_TYPE_HOST_INTEL) return ForeignMemory::pinned;
  return type == CL_MEM_TYPE_DEVICE_INTEL || type == CL_MEM_TYPE_SHARED_INTEL ? ForeignMemory::device
                                                                              : ForeignMemory::unknown;
}

}  // namespace plimsoll::detail::ocl
