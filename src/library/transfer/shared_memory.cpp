#include "library/transfer/shared_memory.hpp"

#include <map>

#include "library/device/registry.hpp"
#include "library/device/user_task.hpp"
#include "library/driver/owned_stream.hpp"
#include "library/transfer/routes.hpp"
#include "support/base/error.hpp"
#include "support/os/memory_file.hpp"
#include "support/os/pages.hpp"

namespace plimsoll::detail {
namespace {

/// The key is a range's address. The map is never destroyed, and the process's mutex guards it.
std::map<Address, std::weak_ptr<SharedMemory>>& shared_ranges() {
  static auto* const ranges = new std::map<Address, std::weak_ptr<SharedMemory>>;
  return *ranges;
}

[[noreturn]] void refuse_to_join(const DeviceInfo& info, std::string_view reason) {
  fail(ErrorCode::unsupported, "{} ({}) cannot join a shared range: {}", info.name, info.product, reason);
}

/// Returns null unless one runtime can give all of the devices one address.
SharedSpace* space_of(std::span<const std::shared_ptr<DeviceCore>> devices, std::size_t bytes,
                      SharingRule rule) {
  for (const auto& device : devices) {
    SharedSpace* space = device->driver().shared_space();
    if (space == nullptr) continue;
    const auto is_served = [&](const auto& each) {
      const Driver& driver = each->driver();
      return space->can_share(driver, bytes, rule) ||
             (rule == SharingRule::at_once && driver.capabilities().runs_host_code);
    };
    return std::ranges::all_of(devices, is_served) ? space : nullptr;
  }
  return nullptr;
}

/// Says how devices that cannot work on the host's pages could still share a range.
std::string_view other_way_to_share(std::span<const std::shared_ptr<DeviceCore>> devices, std::size_t bytes) {
  if (space_of(devices, bytes, SharingRule::in_turns) != nullptr)
    return ". Name one of the devices in own_pages, and move the range between them and the host";
  const auto could_alone = [&](const auto& each) {
    return space_of({&each, 1}, bytes, SharingRule::in_turns) != nullptr;
  };
  return std::ranges::all_of(devices, could_alone) ? ". Devices of one OpenCL platform can, with own_pages, "
                                                     "if you open them from queues of one context"
                                                   : "";
}

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::create(std::size_t bytes,
                                                   std::vector<std::shared_ptr<DeviceCore>> devices,
                                                   const std::shared_ptr<DeviceCore>& owner,
                                                   std::string_view label) {
  if (bytes == 0) fail(ErrorCode::invalid_argument, "a shared range cannot be empty");
  if (owner) devices.push_back(owner);
  if (devices.empty()) fail(ErrorCode::invalid_argument, "a shared range needs a device");
  for (const auto& device : devices) device->refuse_after_fork();
  const std::shared_ptr<DeviceCore> system = devices.back()->system();
  if (bytes > largest_block_bytes) system->heap().refuse(bytes);

  std::shared_ptr<SharedMemory> memory;
  const auto start = [&](std::shared_ptr<DeviceCore> its_owner) -> SharedMemory& {
    memory = share_outside_tasks(new SharedMemory);
    memory->label_ = label;
    memory->system_ = system;
    memory->owner_ = std::move(its_owner);
    memory->range_.bytes = bytes;
    return *memory;
  };
  const bool wants_own_pages = owner && !owner->driver().info().shares_host_memory;
  // Only a caller who names an owner moves the range, and without moves there can be no turns.
  SharedSpace* in_turns = owner ? space_of(devices, bytes, SharingRule::in_turns) : nullptr;
  SharedSpace* at_once = wants_own_pages ? nullptr : space_of(devices, bytes, SharingRule::at_once);
  try {
    if (at_once != nullptr) {
      start(nullptr).take_allocation(*at_once, SharingRule::at_once, devices);
    } else if (!wants_own_pages || in_turns == nullptr) {
      start(wants_own_pages ? owner : nullptr).take_pages(devices);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    if (in_turns == nullptr) fail(error.code(), "{}{}", error.what(), other_way_to_share(devices, bytes));
    memory = nullptr;
  }
  if (!memory) start(owner).take_allocation(*in_turns, SharingRule::in_turns, devices);

  const Range shared = memory->range_;
  const std::lock_guard lock{process_mutex()};
  // A forked child finds its parent's entries, whose addresses may be free again.
  shared_ranges().erase(shared_ranges().lower_bound(shared.address),
                        shared_ranges().lower_bound(shared.end()));
  shared_ranges()[shared.address] = memory;
  memory->undo_->emplace_back([shared] {
    const std::lock_guard again{process_mutex()};
    shared_ranges().erase(shared.address);
  });
  return memory;
}

std::shared_ptr<SharedMemory> SharedMemory::find(Address address) {
  std::shared_ptr<SharedMemory> memory;  // It may be the last handle, which must not die locked.
  {
    const std::lock_guard lock{process_mutex()};
    const auto above = shared_ranges().upper_bound(address);
    if (above != shared_ranges().begin()) memory = std::prev(above)->second.lock();
  }
  return memory && !memory->origin_.is_inherited() && memory->range_.contains(address) ? memory : nullptr;
}

SharedMemory::~SharedMemory() {
  const auto has_stopped = [](const auto& device) {
    return attempt([&] { device->driver().wait_for_all_work(); });
  };
  if (origin_.is_inherited() || has_exit_left_work() || !std::ranges::all_of(devices_, has_stopped)) {
    static_cast<void>(undo_.release());
    return;
  }
  for (; !undo_->empty(); undo_->pop_back()) attempt(undo_->back());
}

void SharedMemory::charge(DeviceCore& device, std::size_t bytes, const std::function<void()>& take) {
  undo_->emplace_back(
      [charge = std::shared_ptr{device.heap().reserve(bytes, take)}]() mutable { charge.reset(); });
}

void SharedMemory::take_pages(const Devices& devices) {
  const std::size_t whole_bytes =
      round_up(range_.bytes, owner_ ? owner_->driver().info().page_bytes : os::large_page_bytes);
  std::shared_ptr<const os::MemoryFile> file;
  charge(*system_, whole_bytes, [&] {
    file = std::make_shared<const os::MemoryFile>(whole_bytes);
    host_pages_ = os::map_whole(file);
  });
  const Range host_pages{host_pages_, whole_bytes};
  undo_->emplace_back([host_pages] { os::free_addresses(host_pages); });
  range_.address = host_pages.address;
  if (owner_) give_own_pages(whole_bytes);
  const Range shared{range_.address, whole_bytes};
  if (owner_ && file) {
    undo_->emplace_back([shared] { os::unmap(shared); });
    os::map_file(shared, file, 0, os::Sharing::needed);
  }
  for (const auto& device : devices) {
    if (std::ranges::find(devices_, device) != devices_.end()) continue;
    join(*device, device == owner_ ? host_pages : shared);
    devices_.push_back(device);
  }
}

void SharedMemory::take_allocation(SharedSpace& space, SharingRule rule, const Devices& devices) {
  const std::size_t charged_bytes = round_up(range_.bytes, os::large_page_bytes);
  Devices members;
  for (const auto& device : devices) {
    if (std::ranges::find(members, device) != members.end()) continue;
    members.push_back(device);
    // The runtime may keep a copy on each device that has had a turn.
    if (rule == SharingRule::in_turns && !device->driver().info().shares_host_memory)
      charge(*device, charged_bytes, [] {});
  }
  std::shared_ptr<SharedAllocation> allocation;
  charge(*system_, charged_bytes, [&] { allocation = space.allocate_shared(range_.bytes, rule); });
  undo_->emplace_back([allocation] {});
  allocation_ = allocation.get();
  range_.address = host_pages_ = allocation->address();
  devices_ = std::move(members);
}

void SharedMemory::give_own_pages(std::size_t bytes) {
  Driver& driver = owner_->driver();
  Pages* pages = driver.pages();
  if (pages == nullptr || !driver.capabilities().allows_overlay) {
    refuse_to_join(driver.info(), "it cannot have pages of its own at an address of the host's");
  }
  PageHandle page = 0;
  charge(*owner_, bytes, [&] { page = pages->create_page(bytes, {}); });
  undo_->emplace_back([pages, page, bytes] { pages->release_page(page, bytes); });
  const Range range{pages->reserve_addresses(bytes, driver.info().page_bytes), bytes};
  undo_->emplace_back([pages, range] { pages->free_addresses(range); });
  pages->map(range, page);
  undo_->emplace_back([pages, range] { pages->unmap(range); });
  pages->grant_access(range);
  const OwnedStream stream{driver};
  driver.fill(stream.get(), range, 0);
  driver.synchronize(stream.get());
  range_.address = range.address;
}

void SharedMemory::join(DeviceCore& device, Range pages) {
  try {
    undo_->emplace_back([access = device.driver().reach_host_pages(pages)] {});
  } catch (const Error& error) {
    refuse_to_join(device.driver().info(), error.what());
  }
}

void SharedMemory::move(const DeviceStream& stream, Affinity to, std::size_t offset,
                        std::size_t bytes) const {
  if (origin_.is_inherited())
    fail(ErrorCode::forked, "the shared range was made before fork, and the child cannot use it");
  if (bytes == SIZE_MAX) bytes = excess(range_.bytes, offset);
  if (offset > range_.bytes || bytes > range_.bytes - offset) {
    fail(ErrorCode::invalid_argument, "{} bytes at offset {} run past the end of a shared range of {} bytes",
         bytes, offset, range_.bytes);
  }
  if (bytes == 0) return;
  Route route = Route::none;
  const bool is_upload = to == Affinity::device;
  if (const std::optional<Affinity> side = turn()) {
    work_on(is_joined_by(stream.device) ? stream.device : *owner_, stream,
            [&](const DeviceStream& its) { allocation_->give_to(to, its.driver(), its.ref.handle); });
    if (side != to) route = is_upload ? Route::to_device : Route::from_device;
    bytes = range_.bytes;
  } else if (owner_) {
    const Address own = range_.address + offset;
    const Address hosts = host_pages_ + offset;
    const Copy copy{is_upload ? own : hosts, is_upload ? hosts : own, bytes};
    route = copy_by_best_route(stream, {owner_.get(), !is_upload}, {owner_.get(), is_upload}, {&copy, 1});
  }
  stream.device.transfer_counts().add(route, {1, bytes});
}

}  // namespace plimsoll::detail
