#include "library/device/owned_streams.hpp"

#include <algorithm>

#include "library/device/device_core.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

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

std::shared_ptr<StreamOwner> OwnedStreams::make() {
  device_.refuse_after_fork();
  Driver& driver = device_.driver();
  NativeStream handle = driver.create_stream();
  ScopeExit undo{[&] { driver.destroy_stream(handle); }};
  auto owner = std::make_shared<StreamOwner>(device_.shared_from_this(), handle, true);
  undo.dismiss();
  const std::lock_guard lock{mutex_};
  owners_[owner->ref().id] = owner;
  return owner;
}

std::shared_ptr<StreamOwner> OwnedStreams::wrap(void* theirs) {
  device_.refuse_after_fork();
  Driver& driver = device_.driver();
  if (driver.is_capturing(theirs)) {
    fail(ErrorCode::invalid_argument,
         "a stream cannot be wrapped while it captures: wrap it before, or use it raw");
  }
  NativeStream handle = driver.adopt_stream(theirs);
  ScopeExit release{[&] { driver.release_stream(handle); }};
  if (driver.kind_of(handle) == StreamKind::shared_default) return nullptr;
  driver.check_stream(handle);
  const std::uint64_t id = driver.stream_id(handle);
  const std::lock_guard lock{mutex_};
  std::weak_ptr<StreamOwner>& known = owners_[id];
  auto owner = known.lock();
  if (owner) return owner;
  known = owner = std::make_shared<StreamOwner>(device_.shared_from_this(), handle, false);
  release.dismiss();
  return owner;
}

std::shared_ptr<StreamOwner> OwnedStreams::find(std::uint64_t id) {
  const std::lock_guard lock{mutex_};
  const auto known = owners_.find(id);
  return known != owners_.end() ? known->second.lock() : nullptr;
}

bool OwnedStreams::is_any_capturing() {
  // An owner that ends takes the mutex, so none may end under it.
  std::unique_lock lock{mutex_};
  const auto owners = owners_;
  lock.unlock();
  return std::ranges::any_of(owners, [&](const auto& known) {
    const auto owner = known.second.lock();
    return owner && device_.driver().is_capturing(owner->ref().handle);
  });
}

void OwnedStreams::forget(std::uint64_t id) noexcept {
  const std::lock_guard lock{mutex_};
  if (const auto known = owners_.find(id); known != owners_.end() && known->second.expired())
    owners_.erase(known);
}

StreamRef OwnedStreams::idle() {
  const std::lock_guard lock{mutex_};
  if (!idle_timeline_) {
    NativeStream handle = idle_stream_.emplace(device_.driver()).get();
    idle_ref_ = {handle, device_.driver().stream_id(handle)};
    idle_timeline_ = device_.streams().timeline(idle_ref_.id, handle);
    idle_timeline_->add_owner(handle);
  }
  return idle_ref_;
}

}  // namespace plimsoll::detail
