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

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::create(std::size_t bytes,
                                                   std::vector<std::shared_ptr<DeviceCore>> devices,
                                                   std::shared_ptr<DeviceCore> owner,
                                                   std::string_view label) {
  if (bytes == 0) fail(ErrorCode::invalid_argument, "a shared range cannot be empty");
  if (owner) devices.push_back(owner);
  if (devices.empty()) fail(ErrorCode::invalid_argument, "a shared range needs a device");
  for (const auto& device : devices) device->refuse_after_fork();
  if (owner && owner->driver().info().shares_host_memory) owner = nullptr;

  auto memory = share_outside_tasks(new SharedMemory);
  memory->label_ = label;
  memory->system_ = devices.back()->system();
  memory->owner_ = owner;
  if (bytes > largest_block_bytes) memory->system_->heap().refuse(bytes);
  const std::size_t whole_bytes =
      round_up(bytes, owner ? owner->driver().info().page_bytes : os::large_page_bytes);

  std::shared_ptr<const os::MemoryFile> file;
  memory->charge(*memory->system_, whole_bytes, [&] {
    file = std::make_shared<const os::MemoryFile>(whole_bytes);
    memory->host_pages_ = os::map_whole(file);
  });
  const Range host_pages{memory->host_pages_, whole_bytes};
  memory->undo_->emplace_back([host_pages] { os::free_addresses(host_pages); });
  memory->range_ = {host_pages.address, bytes};
  if (owner) memory->give_own_pages(whole_bytes);
  const Range shared{memory->range_.address, whole_bytes};
  if (owner && file) {
    memory->undo_->emplace_back([shared] { os::unmap(shared); });
    os::map_file(shared, file, 0, os::Sharing::needed);
  }
  for (const auto& device : devices) {
    if (std::ranges::find(memory->devices_, device) != memory->devices_.end()) continue;
    memory->join(*device, device == owner ? host_pages : shared);
    memory->devices_.push_back(device);
  }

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

void SharedMemory::move(const DeviceStream& stream, Side to, std::size_t offset, std::size_t bytes) const {
  if (origin_.is_inherited())
    fail(ErrorCode::forked, "the shared range was made before fork, and the child cannot use it");
  if (bytes == SIZE_MAX) bytes = excess(range_.bytes, offset);
  if (offset > range_.bytes || bytes > range_.bytes - offset) {
    fail(ErrorCode::invalid_argument, "{} bytes at offset {} run past the end of a shared range of {} bytes",
         bytes, offset, range_.bytes);
  }
  if (bytes == 0) return;
  Route route = Route::none;
  if (owner_) {
    const bool is_upload = to == Side::device;
    const Address own = range_.address + offset;
    const Address hosts = host_pages_ + offset;
    const Copy copy{is_upload ? own : hosts, is_upload ? hosts : own, bytes};
    route = copy_by_best_route(stream, {owner_.get(), !is_upload}, {owner_.get(), is_upload}, {&copy, 1});
  }
  stream.device.transfer_counts().add(route, {1, bytes});
}

}  // namespace plimsoll::detail
