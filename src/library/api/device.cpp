#include <plimsoll/device.hpp>

#include "library/device/access.hpp"
#include "library/device/block_lookup.hpp"
#include "library/device/late_errors.hpp"
#include "library/device/registry.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/diagnostics/misuse.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/peers.hpp"
#include "library/transfer/shared_memory.hpp"
#include "library/transfer/transfer.hpp"

namespace plimsoll {
namespace {

using detail::Access;
using detail::Address;
using detail::DeviceCore;
using detail::report_failure;

[[gnu::flatten]] void free_or_report(const Device& device, Address address, const Stream& stream) noexcept {
  if (address == 0) return;
  report_failure([&] {
    DeviceCore& core = Access::core(device);
    core.deallocate(address, Access::ref(stream, core));
  });
}

void free_after(const Device& device, Address address, void* event) noexcept {
  if (address != 0) report_failure([&] { Access::core(device).deallocate_after(address, event); });
}

void declare(const Device& device, Address address, const Stream& stream) {
  const detail::UnwindGuard guard;
  if (address == 0) return;
  DeviceCore& user = Access::core(stream);
  user.refuse_after_fork();
  Access::core(device).declare_use(address, user.streams().activate_for_use(Access::ref(stream)));
}

}  // namespace

const char* version() noexcept { return PLIMSOLL_VERSION; }

Device Device::open(std::string_view name, const DeviceOptions& options) {
  const detail::UnwindGuard guard;
  return Access::device(detail::open_device(name, options));
}

Device Device::open_for_queue(std::string_view driver, void* queue, const DeviceOptions& options) {
  const detail::UnwindGuard guard;
  return Access::device(detail::open_device_of_queue(driver, queue, options));
}

DeviceList Device::list() { return detail::list_devices(); }

const DeviceInfo& Device::info() const { return Access::core(*this).driver().info(); }

Stream Device::make_stream() const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  return Access::stream(core, core.owned_streams().make());
}

Stream Device::default_stream() const {
  DeviceCore& core = Access::core(*this);
  return Access::stream(core, core.default_stream());
}

Stream Device::wrap_stream(void* native) const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  if (native == nullptr) return default_stream();
  if (!core.driver().capabilities().holds_streams &&
      core.driver().kind_of(native) != detail::StreamKind::ordinary) {
    return raw_stream(native);
  }
  auto owner = core.owned_streams().wrap(native);
  return owner ? Access::stream(core, std::move(owner)) : default_stream();
}

Stream Device::raw_stream(void* native) const {
  DeviceCore& core = Access::core(*this);
  if (core.driver().capabilities().holds_streams) return wrap_stream(native);
  if (core.driver().kind_of(native) == detail::StreamKind::shared_default) return default_stream();
  return Access::stream(core, {native, 0, core.driver().info().captures_graphs});
}

void Device::synchronize() const {
  const detail::UnwindGuard guard;
  Access::core(*this).synchronize();
  detail::raise_late_error(core_.get());
}

[[gnu::flatten]] void* Device::allocate(std::size_t bytes, const Stream& stream,
                                        const AllocateOptions& options, CallSite site) const try {
  DeviceCore& core = Access::core(*this);
  return core.allocate_pointer(bytes, Access::ref(stream, core), options, {site});
} catch (...) {
  // An UnwindGuard would cost the fast path a call.
  detail::finish_host_copies();
  throw;
}

Block Device::allocate_block(std::size_t bytes, const Stream& stream, const AllocateOptions& options,
                             CallSite site) const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  return describe_block(core, core.allocate(bytes, Access::ref(stream, core), options, {site}), bytes);
}

PitchedBlock Device::allocate_pitched(const Extent& extent, const Stream& stream,
                                      const AllocateOptions& options, CallSite site) const {
  const detail::UnwindGuard guard;
  const auto [pitch, bytes] = detail::lay_out(extent, options.alignment);
  return {allocate_block(bytes, stream, options, site), pitch};
}

void Device::deallocate(void* pointer, const Stream& stream) const noexcept {
  free_or_report(*this, detail::address_of(pointer), stream);
}

void Device::deallocate(const Block& block, const Stream& stream) const noexcept {
  free_or_report(*this, block.id, stream);
}

void Device::deallocate_after(void* pointer, void* event) const noexcept {
  free_after(*this, detail::address_of(pointer), event);
}

void Device::deallocate_after(const Block& block, void* event) const noexcept {
  free_after(*this, block.id, event);
}

void Device::deallocate_after_all(void* pointer) const noexcept {
  if (pointer == nullptr) return;
  report_failure([&] { Access::core(*this).deallocate_after_all(detail::address_of(pointer)); });
}

void Device::declare_use(const void* pointer, const Stream& stream) const {
  declare(*this, detail::address_of(pointer), stream);
}

void Device::declare_use(const Block& block, const Stream& stream) const { declare(*this, block.id, stream); }

bool Device::enable_peer_access(const Device& peer) const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  DeviceCore& other = Access::core(peer);
  core.refuse_after_fork();
  other.refuse_after_fork();
  return &core == &other || detail::try_to_connect(core.driver(), other.driver());
}

std::shared_ptr<void> Device::bind_argument(void* kernel, unsigned index, Source place) const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  core.refuse_after_fork();
  if (kernel == nullptr) detail::fail(ErrorCode::invalid_argument, "the kernel is null");
  const auto [address, room_bytes] = Access::room(place);
  return core.driver().bind_argument(kernel, index, address, room_bytes);
}

bool Device::would_fit(std::size_t bytes, const AllocateOptions& options) const {
  const detail::UnwindGuard guard;
  return Access::core(*this).would_fit(bytes, options);
}

std::size_t Device::budget_bytes() const {
  Access::core(*this).refuse_after_fork();
  return core_->budget_bytes();
}

void Device::set_budget(Budget budget) const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  core.set_budget(core.resolve(budget));
  core.account().note_chosen();
}

std::size_t Device::trim(const TrimOptions& options) const {
  const detail::UnwindGuard guard;
  return Access::core(*this).trim(options);
}

std::size_t Device::sleep(const SleepOptions& options) const {
  const detail::UnwindGuard guard;
  return Access::core(*this).sleep(options);
}

void Device::wake(const WakeOptions& options) const {
  const detail::UnwindGuard guard;
  Access::core(*this).wake(options);
}

Arena Device::reserve(std::size_t bytes) const {
  const detail::UnwindGuard guard;
  return Access::arena(std::make_shared<detail::ArenaHandle>(core_, Access::core(*this).reserve(bytes)));
}

Arena Device::wrap_memory(void* pointer, std::size_t bytes) const {
  const detail::UnwindGuard guard;
  Access::core(*this).refuse_after_fork();
  auto arena = core_->arenas().wrap({detail::address_of(pointer), bytes});
  return Access::arena(std::make_shared<detail::ArenaHandle>(core_, std::move(arena)));
}

std::shared_ptr<void> Device::charge(std::size_t bytes, std::string_view label) const {
  const detail::UnwindGuard guard;
  DeviceCore& core = Access::core(*this);
  return {&core,
          [device = core_, charge = core.charge(bytes, label)](void* /*core*/) mutable { charge.reset(); }};
}

void Device::set_pressure_callback(PressureCallback callback) const {
  Access::core(*this).refuse_after_fork();
  core_->pressure_handler().set_callback(std::move(callback));
}

Statistics Device::statistics() const { return Access::core(*this).statistics(); }

std::vector<Holder> Device::holders() const { return Access::core(*this).holders(); }

TransferCount Device::transfers(Route route) const { return Access::core(*this).transfer_counts().of(route); }

void Device::reset_peaks() const { Access::core(*this).reset_peaks(); }

std::optional<PointerInfo> find_pointer(const void* pointer) {
  const Address address = detail::address_of(pointer);
  if (const auto shared = detail::SharedMemory::find(address)) {
    const auto [start, bytes] = shared->range();
    return PointerInfo{Access::device(shared->device()),
                       MemoryKind::shared_address,
                       {.pointer = detail::pointer_to(start), .bytes = bytes, .id = start},
                       shared->label()};
  }
  for (const auto& core : DeviceCore::all()) {
    if (const auto found = find_block(*core, address)) {
      return PointerInfo{Access::device(core), found->kind,
                         describe_block(*core, found->range.address, found->range.bytes),
                         std::string{detail::label_text(found->label)}, found->has_overflowed};
    }
  }
  return std::nullopt;
}

std::size_t Arena::capacity_bytes() const { return Access::handle(*this).arena().memory.bytes; }

Statistics Arena::statistics() const {
  const detail::ArenaHandle& handle = Access::handle(*this);
  handle.device().refuse_after_fork();
  return handle.arena().group.statistics();
}

}  // namespace plimsoll
