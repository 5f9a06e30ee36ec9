// The heap as `plimsoll run --budget` uses it.

#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "base/run_settings.hpp"
#include "device/device_core.hpp"
#include "device/registry.hpp"
#include "trace/tracer_link.hpp"

namespace plimsoll::detail {
namespace {

/// What cuMemAlloc gives in practice, and what textures need.
constexpr std::size_t driver_alignment = 512;

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class RedirectedHeap final : public RunHeap {
 public:
  explicit RedirectedHeap(std::shared_ptr<DeviceCore> device) : device_{std::move(device)} {
    static const RunSettings settings = RunSettings::from_environment();
    if (!settings.overflows) return;
    static const auto* const host_account =
        new std::shared_ptr{std::make_shared<BudgetAccount>(settings.host_limit_bytes())};
    overflow_ =
        DeviceCore::create({device_, &device_->driver()},
                           {.account = *host_account, .pages = {.location = PageKind::Location::host}});
  }

  Address allocate(std::size_t bytes, bool is_on_host) noexcept override {
    Address address = 0;
    attempt([&] {
      if (bytes > largest_block_bytes) return;
      address = is_on_host && !device_->driver().capabilities().host_pages
                    ? overflow_->take_staging(bytes, {})
                    : core(is_on_host).take_untraced(bytes, driver_alignment, label_);
    });
    return address;
  }

  void deallocate(Address address, bool is_on_host) noexcept override {
    core(is_on_host).return_untraced(address);
  }

  bool charge(std::size_t bytes, bool is_on_host) noexcept override {
    return attempt([&] { core(is_on_host).heap().charge(bytes, label_); });
  }

  void refund(std::size_t bytes, bool is_on_host) noexcept override {
    core(is_on_host).heap().refund_charge(bytes, label_);
  }

  std::size_t available_bytes() noexcept override {
    std::size_t bytes = 0;
    attempt([&] {
      const Statistics now = device_->heap().statistics();
      bytes = std::min(now.budget_bytes - now.held_bytes, device_->driver().free_bytes()) + now.cached_bytes;
    });
    return bytes;
  }

  void trim() noexcept override {
    attempt([&] {
      device_->trim({});
      if (overflow_) overflow_->trim({});
    });
  }

  bool admit(RunHeap& peer) noexcept override {
    bool is_admitted = false;
    attempt([&] {
      is_admitted = device_->driver().share_pages_with(static_cast<RedirectedHeap&>(peer).device_->driver());
    });
    return is_admitted;
  }

 private:
  DeviceCore& core(bool is_on_host) noexcept { return is_on_host ? *overflow_ : *device_; }

  std::shared_ptr<DeviceCore> device_;
  std::shared_ptr<DeviceCore> overflow_;
  LabelId label_ = intern_label("the program's calls of the driver");
};

}  // namespace
}  // namespace plimsoll::detail

plimsoll::detail::RunHeap* plimsoll_run_heap(const char* version, const char* device) noexcept {
  using namespace plimsoll::detail;  // NOLINT(google-build-using-namespace)
  if (std::string_view{version} != PLIMSOLL_VERSION) return nullptr;
  try {
    return new RedirectedHeap{open_device(device, {})};
  } catch (const std::exception& error) {
    warn(error.what());
    return nullptr;
  }
}
