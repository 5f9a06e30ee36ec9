#include "library/driver/opencl/opencl_context.hpp"

#include <algorithm>

namespace plimsoll::detail::ocl {

Context::Context(Description description, Handle context, Handle device)
    : description_{std::move(description)},
      extensions_{extensions_of(facts().platform)},
      device_{share(device, api().device_retain, api().device_release)},
      context_{share(context, api().context_retain, api().context_release)},
      chores_{make_queue()} {
  const auto members = ask_list<Handle>(api().context_info, context, context_devices);
  auto member = std::ranges::find(members, device);
  // PoCL lists the whole device in place of its parts.
  if (member == members.end()) member = std::ranges::find(members, facts().device);
  if (member != members.end()) position_ = static_cast<std::size_t>(member - members.begin());
}

Owned Context::make_queue() const {
  return own(create(api().queue_create, handle(), device(), Bits{0}), api().queue_release);
}

Address Context::start_of(Handle buffer) const {
  const auto addresses = ask_list<Address>(api().buffer_info, buffer, buffer_addresses);
  if (position_ >= addresses.size())
    fail(ErrorCode::driver_failure, "a buffer has no address on {}", info().name);
  return addresses[position_];
}

Spot Context::spot_in(const Chunk& chunk, Address address) const {
  return {chunk.handle, address - (model() == Model::buffers ? chunk.range.address : start_of(chunk.handle))};
}

ForeignMemory Context::classify(Address address) const {
  Uint type = 0;
  if (model() != Model::usm || call(extensions_.usm_info, handle(), pointer_to(address), usm_type,
                                    sizeof type, &type, nullptr) != success) {
    return ForeignMemory::unknown;
  }
  if (type == usm_type_host) return ForeignMemory::pinned;
  return type == usm_type_device || type == usm_type_shared ? ForeignMemory::device : ForeignMemory::unknown;
}

}  // namespace plimsoll::detail::ocl
