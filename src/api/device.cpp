#include <plimsoll/device.hpp>

#include "device/access.hpp"
#include "device/registry.hpp"
#include "driver/catalog.hpp"

namespace plimsoll {
namespace {

using detail::Access;
using detail::Address;
using detail::DeviceCore;

[[gnu::flatten]] void free_or_report(const Device& device, Address address, const Stream& stream) noexcept {
  if (address == 0) return;
  try {
    DeviceCore& core = Access::core(device);
    core.deallocate(address, Access::ref(stream, core));
  } catch (const Error& error) {
    detail::report_misuse(error);
  } catch (const std::exception& error) {
    detail::warn(error.what());
  }
}

void declare(const Device& device, Address address, const Stream& stream) {
  if (address != 0)
    Access::core(device).declare_use(address, Access::core(stream).activate(Access::ref(stream)));
}

}  // namespace

const char* version() noexcept { return PLIMSOLL_VERSION; }

Device Device::open(std::string_view name, const DeviceOptions& options) {
  return Access::device(detail::open_device(name, options));
}

DeviceList Device::list() { return detail::list_devices(); }

const DeviceInfo& Device::info() const { return Access::core(*this).driver().info(); }

Stream Device::make_stream() const {
  DeviceCore& core = Access::core(*this);
  return Access::stream(core, core.make_stream());
}

Stream Device::default_stream() const {
  DeviceCore& core = Access::core(*this);
  return Access::stream(core, core.default_stream());
}

Stream Device::wrap_stream(void* native) const {
  DeviceCore& core = Access::core(*this);
  if (core.driver().kind_of(native) != detail::StreamKind::ordinary) return raw_stream(native);
  return Access::stream(core, core.wrap_stream(native));
}

Stream Device::raw_stream(void* native) const {
  DeviceCore& core = Access::core(*this);
  if (core.driver().kind_of(native) == detail::StreamKind::shared_default) return default_stream();
  return Access::stream(core, {native, 0, core.driver().info().captures_graphs});
}

[[gnu::flatten]] void* Device::allocate(std::size_t bytes, const Stream& stream,
                                        const AllocateOptions& options, CallSite site) const {
  DeviceCore& core = Access::core(*this);
  return core.allocate_pointer(bytes, Access::ref(stream, core), options, {site});
}

Block Device::allocate_block(std::size_t bytes, const Stream& stream, const AllocateOptions& options,
                             CallSite site) const {
  DeviceCore& core = Access::core(*this);
  return core.describe_block(core.allocate(bytes, Access::ref(stream, core), options, {site}), bytes);
}

void Device::deallocate(void* pointer, const Stream& stream) const noexcept {
  free_or_report(*this, detail::address_of(pointer), stream);
}

void Device::deallocate(const Block& block, const Stream& stream) const noexcept {
  free_or_report(*this, block.id, stream);
}

void Device::declare_use(const void* pointer, const Stream& stream) const {
  declare(*this, detail::address_of(pointer), stream);
}

void Device::declare_use(const Block& block, const Stream& stream) const { declare(*this, block.id, stream); }

bool Device::would_fit(std::size_t bytes, const AllocateOptions& options) const {
  return Access::core(*this).would_fit(bytes, options);
}

std::size_t Device::budget_bytes() const {
  Access::core(*this).refuse_after_fork();
  return core_->budget_bytes();
}

void Device::set_budget(Budget budget) const {
  DeviceCore& core = Access::core(*this);
  core.set_budget(core.resolve(budget));
  core.note_chosen_budget();
}

std::size_t Device::trim(const TrimOptions& options) const { return Access::core(*this).trim(options); }

Arena Device::reserve(std::size_t bytes) const {
  return Access::arena(std::make_shared<detail::ArenaHandle>(core_, Access::core(*this).reserve(bytes)));
}

Arena Device::wrap_memory(void* pointer, std::size_t bytes) const {
  Access::core(*this).refuse_after_fork();
  auto arena = core_->arenas().wrap({detail::address_of(pointer), bytes});
  return Access::arena(std::make_shared<detail::ArenaHandle>(core_, std::move(arena)));
}

void Device::set_pressure_callback(PressureCallback callback) const {
  Access::core(*this).set_pressure_callback(std::move(callback));
}

Statistics Device::statistics() const { return Access::core(*this).statistics(); }

std::vector<Holder> Device::holders() const { return Access::core(*this).holders(); }

void Device::reset_peaks() const {
  Access::core(*this).refuse_after_fork();
  core_->heap().reset_peaks();
}

std::size_t Arena::capacity_bytes() const { return Access::handle(*this).arena().memory.bytes; }

Statistics Arena::statistics() const {
  const detail::ArenaHandle& handle = Access::handle(*this);
  handle.device().refuse_after_fork();
  return handle.arena().heap.statistics();
}

}  // namespace plimsoll
