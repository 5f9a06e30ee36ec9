#include "library/device/stream_owner.hpp"

#include "library/device/device_core.hpp"

namespace plimsoll::detail {

StreamOwner::StreamOwner(std::shared_ptr<DeviceCore> device, NativeStream handle, bool owns_stream)
    : device_{std::move(device)},
      ref_{handle, device_->driver().stream_id(handle), device_->driver().info().captures_graphs,
           device_->driver().kind_of(handle) == StreamKind::unordered},
      owns_stream_{owns_stream} {
  state_->timelines.push_back(device_->streams().timeline(ref_.id, handle));
  if (ref_.is_unordered) state_->timelines.push_back(device_->streams().timeline(ref_.id_for_uses(), handle));
  for (const auto& timeline : state_->timelines) timeline->add_owner(handle);
}

StreamOwner::~StreamOwner() {
  if (device_->is_inherited()) {
    static_cast<void>(state_.release());
    return;
  }
  for (const auto& timeline : state_->timelines) timeline->remove_owner();
  device_->owned_streams().forget(ref_.id);
  if (owns_stream_) {
    device_->driver().destroy_stream(ref_.handle);
  } else {
    device_->driver().release_stream(ref_.handle);
  }
}

}  // namespace plimsoll::detail
