// This file offers the heap to `plimsoll run --heap`.

#include <map>
#include <memory>
#include <mutex>

#include "library/device/device_core.hpp"
#include "library/device/registry.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/cuda/cuda_api.hpp"
#include "library/driver/cuda/cuda_page_sharing.hpp"
#include "library/driver/ipc.hpp"
#include "support/base/error.hpp"
#include "support/trace/run_heap.hpp"
#include "support/trace/run_settings.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {
namespace {

std::optional<std::size_t> budget_of_run(Driver& driver) {
  TracerLink* tracer = tracer_link();
  if (tracer == nullptr) return std::nullopt;
  return tracer->ceiling(tracer->add_device(driver.info(), 0), driver.info().total_bytes,
                         driver.free_bytes());
}

/// They are read once, because the program may change its environment.
const RunSettings& settings_of_run() {
  static const auto* const settings = new RunSettings{RunSettings::from_environment()};
  return *settings;
}

/// It is apart from the heap of a program that links Plimsoll, whose own budget and settings do not concern
/// its calls of the driver.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class RedirectedHeap final : public RunHeap {
 public:
  explicit RedirectedHeap(const std::shared_ptr<Driver>& driver)
      : device_{
            DeviceCore::create(driver, {.budget_bytes = budget_of_run(*driver),
                                        .host_limit_bytes = settings_of_run().host_limit_bytes(),
                                        .gate = settings_of_run().overflows ? gate_of(*driver) : nullptr})} {
    share_pages_with_all_gpus(*device_);
  }

  bool pages() const noexcept override { return device_->overflow().pages(); }

  Address allocate(std::size_t bytes, bool is_on_host) noexcept override {
    Address address = 0;
    attempt([&] {
      if (bytes > largest_block_bytes) return;
      address = pages() ? device_->take_paged(bytes, run_heap_alignment, label_, is_on_host)
                        : device_->take_untraced(heap(is_on_host), bytes, run_heap_alignment, label_);
    });
    return address;
  }

  void deallocate(Address address, bool /*is_on_host*/) noexcept override {
    device_->return_untraced(address);
  }

  void trim(bool is_on_host) noexcept override {
    attempt([&] { pages() ? device_->overflow().trim_paged(false) : heap(is_on_host).trim(false); });
  }

  std::size_t held_bytes() noexcept override { return device_->account().physical_bytes(); }

  std::size_t cached_bytes() noexcept override {
    std::size_t bytes = 0;
    attempt([&] {
      Statistics statistics = device_->heap_group()->statistics();
      device_->overflow().add_statistics(statistics);
      bytes = statistics.cached_bytes;
    });
    return bytes;
  }

  bool export_block(Range block, std::uint64_t serial, Handle& handle) noexcept override {
    device_->pin(block.address);
    Pages* pages = device_->driver().pages();
    return pages != nullptr && attempt([&] { handle = with_serial(pages->export_pages(block), serial); });
  }

  Import import_block(const Handle& handle, Range& block) noexcept override {
    if (!is_page_handle(handle)) return Import::of_the_driver;
    if (is_own_page_handle(handle)) return Import::of_this_process;
    const bool is_mapped = attempt([&] {
      auto memory = require_ipc(device_->driver()).import_chunk(handle, bytes_behind(handle));
      block = {address_of(memory.get()), bytes_behind(handle)};
      const std::lock_guard lock{mutex_};
      imports_[block.address] = std::move(memory);
    });
    return is_mapped ? Import::done : Import::failed;
  }

  void close_import(Address start) noexcept override {
    std::unique_lock lock{mutex_};
    const auto closed = imports_.extract(start);
    lock.unlock();
  }

 private:
  Heap& heap(bool is_on_host) { return is_on_host ? device_->overflow().heap() : device_->heap(); }

  std::shared_ptr<DeviceCore> device_;
  std::mutex mutex_;
  std::map<Address, std::shared_ptr<void>> imports_;
  LabelId label_ = intern_label("the program's calls of the driver");
};

}  // namespace
}  // namespace plimsoll::detail

plimsoll::detail::RunHeap* plimsoll_run_heap(const char* version, const char* device) noexcept {
  using namespace plimsoll::detail;  // NOLINT(google-build-using-namespace)
  if (std::string_view{version} != PLIMSOLL_VERSION) return nullptr;
  try {
    if (device != nullptr) return new RedirectedHeap{open_driver(device, true)};
    tracer_link();
    CudaApi::get<load_cuda>();
  } catch (const std::exception& error) {
    warn(error.what());
  }
  return nullptr;
}
