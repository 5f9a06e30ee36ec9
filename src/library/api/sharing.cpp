#include <zlib.h>

#include <bit>
#include <plimsoll/device.hpp>

#include "library/device/access.hpp"
#include "library/device/block_lookup.hpp"
#include "library/device/registry.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/device/user_task.hpp"
#include "library/driver/cuda/cuda_page_sharing.hpp"
#include "library/driver/ipc.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/trace/linked_blocks.hpp"

namespace plimsoll::detail {
namespace {

/// These are the bytes of an ExportedBlock.
struct ExportRecord {
  static constexpr std::uint32_t current_version = 1;

  std::uint32_t checksum = 0;
  std::uint32_t version = current_version;
  std::array<char, 32> family{};
  std::uint64_t chunk_bytes = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  IpcHandle handle{};

  [[nodiscard]] std::uint32_t sum() const noexcept {
    const auto all = std::bit_cast<ExportedBlock>(*this).bytes;
    return static_cast<std::uint32_t>(crc32_z(0, &all[sizeof(checksum)], all.size() - sizeof(checksum)));
  }
};

/// Keeps another process's chunk mapped, and known to copies as this device's memory.
class Import {
 public:
  Import(DeviceCore& device, const ExportRecord& record)
      : device_{device.shared_from_this()},
        mapping_{std::make_unique<std::shared_ptr<void>>(
            require_ipc(device.driver()).import_chunk(record.handle, record.chunk_bytes))} {
    device.driver().allocations().add({{address(), record.chunk_bytes}, {MemoryKind::shareable}});
  }
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (device_->is_inherited() || !attempt([&] { device_->driver().wait_for_all_work(); })) {
      static_cast<void>(mapping_.release());
      return;
    }
    device_->driver().allocations().remove(address());
  }

  [[nodiscard]] Address address() const noexcept { return address_of(mapping_->get()); }

 private:
  std::shared_ptr<DeviceCore> device_;
  std::unique_ptr<std::shared_ptr<void>> mapping_;
};

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed through its base.
class BlocksForTracer final : public LinkedBlocks {
 public:
  Found block_around(Address address) noexcept override {
    Found found;
    attempt([&] {
      DeviceCore* device = device_of_pages_at(address);
      if (const auto block = device != nullptr ? find_block(*device, address) : std::nullopt) {
        const std::string& name = device->driver().info().name;
        found = {block->range, static_cast<int>(to_unsigned(name.substr(name.find(':') + 1)).value_or(0))};
      }
    });
    return found;
  }

  bool export_block(Address start, std::uint64_t serial, RunHeap::Handle& handle) noexcept override {
    DeviceCore* device = nullptr;
    return attempt([&] { device = device_of_pages_at(start); }) && device != nullptr && attempt([&] {
             const ExportedBlock exported =
                 Access::device(device->shared_from_this()).export_block(pointer_to(start));
             handle = with_serial(std::bit_cast<ExportRecord>(exported).handle, serial);
           });
  }

 private:
  static DeviceCore* device_of_pages_at(Address address) {
    for (DeviceCore* device : open_devices()) {
      if (device->driver().family() != "cuda") continue;
      const auto chunk = device->driver().allocations().find(address);
      if (chunk && chunk->holds_pages) return device;
    }
    return nullptr;
  }
};

}  // namespace
}  // namespace plimsoll::detail

plimsoll::detail::LinkedBlocks* plimsoll_linked_blocks(const char* version) noexcept {
  static constinit plimsoll::detail::BlocksForTracer blocks;
  return std::string_view{version} == PLIMSOLL_VERSION ? &blocks : nullptr;
}

plimsoll::ExportedBlock plimsoll::Device::export_block(const void* pointer) const {
  using namespace detail;
  const UnwindGuard guard;
  DeviceCore& device = Access::core(*this);
  const Address address = address_of(pointer);
  device.refuse_after_fork();
  Driver& driver = device.driver();
  const auto block = find_block(device, address);
  if (!block) throw describe_misuse(device, address);
  const auto chunk = driver.allocations().find(address);
  if (!chunk) fail(ErrorCode::unsupported, "the block is in wrapped memory, which only its owner can export");
  device.sleepers().keep_awake(address);
  device.pin(address);
  const Range exported = chunk->holds_pages ? block->range : chunk->range;
  ExportRecord record{.chunk_bytes = exported.bytes,
                      .offset = address - exported.address,
                      .bytes = block->range.end() - address,
                      .handle = chunk->holds_pages ? driver.pages()->export_pages(exported)
                                                   : require_ipc(driver).export_chunk(*chunk)};
  driver.family().copy(record.family.data(), record.family.size() - 1);
  record.checksum = record.sum();
  return std::bit_cast<ExportedBlock>(record);
}

plimsoll::ImportedBlock plimsoll::Device::import_block(const ExportedBlock& exported) const {
  using namespace detail;
  const UnwindGuard guard;
  DeviceCore& device = Access::core(*this);
  device.refuse_after_fork();
  const auto record = std::bit_cast<ExportRecord>(exported);
  if (record.checksum == record.sum() && record.version != ExportRecord::current_version) {
    fail(ErrorCode::unsupported, "the block was exported by a later release of Plimsoll");
  }
  if (record.checksum != record.sum() || record.family.back() != 0 || record.bytes == 0 ||
      record.bytes > excess(record.chunk_bytes, record.offset)) {
    fail(ErrorCode::invalid_argument,
         "these bytes did not come from export_block, or were damaged on the way");
  }

  if (device.driver().family() != record.family.data()) {
    fail(ErrorCode::invalid_argument, "the block was exported by the driver {}, so {} cannot import it",
         in_quotes(record.family.data()), device.driver().info().name);
  }
  const auto held = share_outside_tasks(new Import{device, record});
  return Access::imported({held, pointer_to(held->address() + record.offset)}, record.bytes);
}
