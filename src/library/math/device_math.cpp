#include "library/math/device_math.hpp"

#include <cstdlib>
#include <map>

#include "library/driver/sycl/sycl_module.hpp"
#include "library/math/host/plans.hpp"
#include "library/onemkl/onemkl_allocator.hpp"
#include "support/base/error.hpp"
#include "support/os/fork.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail {
namespace {

void* load_math_module(MathBackend wanted, const char* function) {
  if (wanted == MathBackend::cuda) {
    return load_module({"libplimsoll_math_cuda.so", "build with the CUDA toolkit's nvcc on the PATH",
                        "it needs the C++ library that it was built with", ErrorCode::unsupported},
                       function);
  }
  const unsigned abi = sycl_abi_in_use();
  return load_module(
      {fmt::format("libplimsoll_math_sycl{}.so", abi),
       fmt::format("build with oneMKL and the compiler of libsycl.so.{}: see PLIMSOLL_SYCL_ROOT and "
                   "PLIMSOLL_MKL_ROOT",
                   abi),
       "it needs the DPC++ runtime and the oneMKL that it was built for", ErrorCode::unsupported},
      function);
}

std::unique_ptr<Backend> start_backend(BackendServices& services) {
  const Driver& driver = services.driver();
  const MathBackend wanted = driver.capabilities().math_backend;
  if (wanted == MathBackend::host) return host_math::make_backend(services);
  if (wanted == MathBackend::none) {
    fail(ErrorCode::unsupported,
         "math is not supported on this device, {}: it runs on CUDA, SYCL and the host", driver.info().name);
  }
  auto* start =
      reinterpret_cast<decltype(&plimsoll_math_start)>(load_math_module(wanted, "plimsoll_math_start"));
  return std::unique_ptr<Backend>{start(&services)};
}

/// Returns the device's entry, which is null until math is used. The process's mutex guards the table and its
/// entries. The device keeps its entry alive, so that the vendors' handles end before its heaps do.
std::shared_ptr<DeviceMath>& math_entry_of(DeviceCore& device) {
  using MathEntry = std::shared_ptr<DeviceMath>;
  static auto& table =
      *new std::map<const DeviceCore*, std::weak_ptr<MathEntry>>;  // Exit handlers may use math.
  std::erase_if(table, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<MathEntry> entry = table[&device].lock();
  if (!entry) {
    table[&device] = entry = std::make_shared<MathEntry>();
    device.keep_until_closed(entry);
  }
  return *entry;
}

}  // namespace

bool sees_foreign_bytes(DeviceCore& device) {
  if (device.driver().info().is_gpu) return device.driver().capabilities().measures_free_memory;
  // The C library's count stands still if another malloc has taken its place. Other threads may free as much
  // as the probe takes, but hardly each time.
  constexpr std::size_t probe_bytes = std::size_t{1} << 20U;
  for (int tries = 0; tries < 4; ++tries) {
    const std::size_t before = os::malloc_bytes();
    void* volatile probe = std::malloc(probe_bytes);
    const bool is_seen = os::malloc_bytes() >= before + probe_bytes;
    std::free(probe);
    if (is_seen) return true;
  }
  return false;
}

std::int64_t foreign_bytes(DeviceCore& device) {
  const DeviceInfo& info = device.driver().info();
  const auto held_bytes = [&] { return static_cast<std::int64_t>(device.account().physical_bytes()); };
  if (!info.is_gpu) {
    // A processor's libraries take their memory from malloc, and so do its runtimes for Plimsoll.
    return static_cast<std::int64_t>(os::malloc_bytes()) - (info.maps_pages ? 0 : held_bytes());
  }
  return -static_cast<std::int64_t>(device.driver().free_bytes()) - held_bytes();
}

std::shared_ptr<DeviceMath> DeviceMath::of(DeviceCore& device) {
  device.refuse_after_fork();
  std::shared_ptr<DeviceMath> device_math;
  {
    const std::lock_guard lock{process_mutex()};
    std::shared_ptr<DeviceMath>& entry = math_entry_of(device);
    if (!entry) entry = std::make_shared<DeviceMath>(device);
    device_math = entry;
  }
  const std::lock_guard lock{device_math->start_mutex_};
  if (!device_math->backend_) device_math->backend_ = start_backend(*device_math);
  return device_math;
}

void DeviceMath::release(DeviceCore& device) {
  device.refuse_after_fork();
  std::shared_ptr<DeviceMath> released;  // It is destroyed after the lock, because that may wait.
  const std::lock_guard lock{process_mutex()};
  released.swap(math_entry_of(device));
}

VendorObject DeviceMath::set_up(std::string_view name, const std::function<std::shared_ptr<void>()>& make) {
  // Not every library recovers from a failed start, so the heap gives way before the card is quite full.
  constexpr std::size_t comfortable_bytes = std::size_t{512} << 20U;
  static std::mutex one_at_a_time;

  struct Charged {
    std::shared_ptr<void> charge;
    std::shared_ptr<void> object;
  };
  const auto charged = std::make_shared<Charged>();
  std::size_t bytes = 0;
  const auto measure = [&] {
    const std::lock_guard lock{one_at_a_time};
    const std::int64_t before = foreign_bytes(device_);
    charged->object = make();
    bytes = static_cast<std::size_t>(std::max<std::int64_t>(0, foreign_bytes(device_) - before));
  };
  if (driver().info().is_gpu && driver().free_bytes() < comfortable_bytes) device_.trim({});
  try {
    measure();
    // So much may be the context of a process that has just started, which a second try leaves out.
    constexpr std::size_t suspect_bytes = std::size_t{128} << 20U;
    if (const std::size_t first = bytes; first > suspect_bytes && driver().info().is_gpu) {
      charged->object.reset();
      measure();
      bytes = std::min(bytes, first);
    }
  } catch (const DriverOutOfMemory&) {
    device_.trim({.wait = true});
    try {
      measure();
    } catch (const DriverOutOfMemory& error) {
      const std::size_t budget_bytes = device_.budget_bytes();
      throw OutOfMemory{{0, budget_bytes, budget_bytes},
                        fmt::format("out of memory on {}: the device has too little left for {}: {}",
                                    driver().info().name, name, error.what())};
    }
  }
  if (bytes != 0) charged->charge = device_.charge(bytes, name);
  return {{charged, charged->object.get()}, bytes};
}

// It leaves far more than it takes, as a program that has planned its budget still needs what is free now.
bool DeviceMath::has_room_for(std::size_t bytes) { return device_.would_fit(32 * bytes, {}); }

onemkl::Need DeviceMath::lend_to_onemkl(const LoanTerms& terms, const std::function<void()>& calls) {
  const auto loan = std::make_shared<OnemklLoan>(device_, terms);
  with_onemkl_loan(loan, calls);
  return loan->need();
}

void DeviceMath::await(const Call& call) const {
  if (call.events != nullptr) {
    backend_->await_events(call);
  } else {
    driver().synchronize(call.stream);
  }
}

void DeviceMath::download(const Call& call, const Copy& copy) const {
  if (copy.total_bytes() == 0) return;
  backend_->await_events(call);
  driver().copy(call.stream, copy);
  driver().synchronize(call.stream);
}

}  // namespace plimsoll::detail
