#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <sycl/platform.hpp>
#include <sycl/queue.hpp>
#include <sycl/version.hpp>

#include "library/driver/sycl/module/sycl_pages.hpp"
#include "library/driver/sycl/module/sycl_place.hpp"
#include "library/driver/sycl/module/sycl_runtime.hpp"
#include "library/driver/sycl/sycl_module.hpp"
#include "support/abi/card.hpp"
#include "support/abi/libsycl.hpp"
#include "support/base/scope_exit.hpp"
#include "support/base/text.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t usual_page_bytes = std::size_t{2} << 20U;

bool shares_host_memory(const sycl::device& device) {
  // SYCL 2020 deprecates the question and offers no other that tells an integrated GPU.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return device.is_cpu() || device.get_info<sycl::info::device::host_unified_memory>();
#pragma GCC diagnostic pop
}

std::size_t memory_bytes(const sycl::device& device) {
  return device.get_info<sycl::info::device::global_mem_size>();
}

bool is_on_cuda_or_hip(const sycl::device& device) {
  const sycl::backend backend = device.get_backend();
  return backend == sycl::backend::ext_oneapi_cuda || backend == sycl::backend::ext_oneapi_hip;
}

/// `neighbours` are the devices of the context.
bool can_map_pages(const sycl::device& device, std::vector<sycl::device> neighbours) {
  // ROCm refuses pages of mixed sizes, and the program's own fills across mappings.
  if (!device.has(sycl::aspect::ext_oneapi_virtual_mem) ||
      device.get_backend() == sycl::backend::ext_oneapi_hip)
    return false;
  // On CUDA, DPC++ grants each mapping to all of them, which fails for one that has no peer access.
  return device.get_backend() != sycl::backend::ext_oneapi_cuda ||
         std::ranges::all_of(neighbours, [&](sycl::device& other) {
           return other == device || other.ext_oneapi_can_access_peer(device);
         });
}

std::size_t cap_on_one_allocation(const sycl::device& device, bool maps_pages) {
  // These two have no cap, and may name the least that OpenCL demands.
  if (is_on_cuda_or_hip(device)) return 0;
  const std::size_t bytes = device.get_info<sycl::info::device::max_mem_alloc_size>();
  return maps_pages ? bytes : round_down(bytes, usual_page_bytes);
}

DeviceInfo describe(const sycl::device& device, std::size_t index, bool maps_pages) {
  DeviceInfo info{.name = fmt::format("sycl:{}", index),
                  .vendor = device.get_info<sycl::info::device::vendor>(),
                  .product = std::string{trimmed(device.get_info<sycl::info::device::name>())},
                  .total_bytes = memory_bytes(device),
                  .page_bytes = usual_page_bytes,
                  .maps_pages = maps_pages,
                  .is_gpu = device.is_gpu(),
                  .shares_host_memory = shares_host_memory(device),
                  .uses_host_pointers = device.has(sycl::aspect::usm_system_allocations),
                  .largest_block_bytes = cap_on_one_allocation(device, maps_pages)};
  std::vector<std::string_view> models{"device"};
  if (device.has(sycl::aspect::usm_host_allocations)) {
    info.kinds.push_back(MemoryKind::pinned);
    models.emplace_back("host");
  }
  if (device.has(sycl::aspect::usm_shared_allocations)) {
    info.kinds.push_back(MemoryKind::managed);
    models.emplace_back("shared");
  }
  info.kinds.push_back(MemoryKind::shareable);
  info.memory_model =
      fmt::format("USM ({}){}", fmt::join(models, ", "), info.maps_pages ? " and virtual memory" : "");
  return info;
}

std::string card_of(const sycl::device& device) {
  namespace intel = sycl::ext::intel::info::device;
  if (!device.is_gpu()) return {};
  if (device.get_info<sycl::info::device::vendor_id>() == amd_vendor_id) {
    if (!device.has(sycl::aspect::ext_intel_pci_address)) return {};
    return card_with_uuid(uuid_from_pci_address(device.get_info<intel::pci_address>()));
  }
  return device.has(sycl::aspect::ext_intel_device_info_uuid) ? card_with_uuid(device.get_info<intel::uuid>())
                                                              : "";
}

/// Of the memory that a sub-device of `whole` uses: that of its tile, or else of `whole`.
std::string card_of_memory(const sycl::device& whole, sycl::device part) {
  if (!whole.is_gpu() || memory_bytes(part) >= memory_bytes(whole)) return card_of(whole);
  // The parts of a tile share its memory.
  const auto parent = [&] { return part.get_info<sycl::info::device::parent_device>(); };
  while (memory_bytes(parent()) == memory_bytes(part)) part = parent();
  return card_of_tile(card_of(part), card_of(whole), std::hash<sycl::device>{}(part));
}

/// The runtime's devices, which do not change while the process lives.
struct Inventory {
  std::vector<sycl::device> devices;
  std::vector<UnavailableDriver> unavailable;

  void add(const sycl::device& device) {
    const std::string name = fmt::format("sycl ({})", trimmed(device.get_info<sycl::info::device::name>()));
    try {
      if (device.has(sycl::aspect::usm_device_allocations)) {
        static_cast<void>(describe(device, 0, false));
        devices.push_back(device);
      } else {
        unavailable.push_back({name, "it has no unified shared memory"});
      }
    } catch (const sycl::exception& error) {
      unavailable.push_back({name, error.what()});
    }
  }
};

Inventory take_inventory() {
  const ScopeExit watch{[] { sycl_runtime::watch_exit(); }};
  Inventory found;
  for (const sycl::platform& platform : sycl::platform::get_platforms()) {
    try {
      for (const sycl::device& device : platform.get_devices()) found.add(device);
    } catch (const sycl::exception& error) {
      found.unavailable.push_back({"sycl (one platform)", error.what()});
    }
  }
  // A card's native backend can do more than OpenCL. The order of OpenCL's platforms varies between runs.
  std::ranges::stable_sort(found.devices, {}, [](const sycl::device& device) {
    return std::tuple{!device.is_gpu(), device.get_backend() == sycl::backend::opencl,
                      device.get_platform().get_info<sycl::info::platform::name>()};
  });
  return found;
}

const Inventory& inventory() {
  static const Inventory& found = *new Inventory{take_inventory()};  // Never destroyed: see `own`.
  return found;
}

/// Intel's CPU runtime fails to load, without a word, into a process that has an older libstdc++ than its
/// own.
std::string advice_on_libstdcxx() {
  constexpr const char* library = "libstdc++.so.6";
  const auto runtime = os::binary_at(reinterpret_cast<void*>(&sycl::platform::get_platforms));
  if (!runtime) return {};
  const auto bundled = std::filesystem::path{runtime->path}.replace_filename(library);
  std::error_code error;
  if (!exists(bundled, error) || equivalent(bundled, os::Library::if_loaded(library).path(), error))
    return {};
  return fmt::format("; its CPU device may need LD_PRELOAD={}, as another libstdc++ was loaded first",
                     bundled.string());
}

void list_devices(DeviceList& list) {
  sycl_runtime::checked("list its devices", [&] {
    const auto& [devices, unavailable] = inventory();
    list.unavailable.insert(list.unavailable.end(), unavailable.begin(), unavailable.end());
    if (devices.empty()) {
      fail(ErrorCode::no_device, "the SYCL runtime shows no usable device{}", advice_on_libstdcxx());
    }
    for (std::size_t index = 0; index < devices.size(); ++index) {
      const sycl::device& device = devices[index];
      list.devices.push_back(
          describe(device, index, can_map_pages(device, device.get_platform().get_devices())));
    }
  });
}

/// The context that a plain sycl::queue{device} gets.
SharedPlace default_place(const sycl::device& device) {
  return sycl_runtime::own<SyclPlace>(SyclPlace{device, device.get_platform().khr_get_default_context()});
}

std::shared_ptr<Driver> open_place(const SharedPlace& place, unsigned index, bool map_pages) {
  return sycl_runtime::checked("open a device", [&] {
    DeviceInfo info = describe(place->device, index,
                               map_pages && can_map_pages(place->device, place->context.get_devices()));
    if (info.maps_pages) {
      // A context has no page size if another of its devices cannot map.
      const bool can_map = attempt(
          [&] { info.page_bytes = std::max(usual_page_bytes, SyclPages::granularity_bytes(*place)); });
      if (!can_map) info = describe(place->device, index, false);
    }
    // SYCL leaves it to the back end whether a page may have two addresses. Of those, only CUDA promises it.
    const bool aliases_pages =
        info.maps_pages && place->device.get_backend() == sycl::backend::ext_oneapi_cuda;
    // GPU drivers may stage ordinary host memory during the call.
    return make_sycl_driver(place, std::move(info),
                            {.aliases_pages = aliases_pages,
                             .frees_wait = is_on_cuda_or_hip(place->device),
                             .orders_pageable_copies = place->device.is_cpu(),
                             .math_backend = MathBackend::sycl,
                             .waits_side_by_side = place->device.get_backend() == sycl::backend::opencl,
                             .holds_streams = true,
                             .card = card_of_memory(inventory().devices[index], place->device)});
  });
}

std::shared_ptr<Driver> open_device(unsigned index, bool map_pages) {
  return sycl_runtime::checked("create a context", [&] {
    if (index >= inventory().devices.size()) fail(ErrorCode::no_device, "there is no device sycl:{}", index);
    return open_place(default_place(inventory().devices[index]), index, map_pages);
  });
}

/// Of the device, or of the one that it is part of.
unsigned index_of(sycl::device device) {
  const std::vector<sycl::device>& devices = inventory().devices;
  for (;; device = device.get_info<sycl::info::device::parent_device>()) {
    const auto found = std::ranges::find(devices, device);
    if (found != devices.end()) return static_cast<unsigned>(found - devices.begin());
    if (device.get_info<sycl::info::device::partition_type_property>() ==
        sycl::info::partition_property::no_partition) {
      fail(ErrorCode::no_device, "the queue's device, {}, is not among the usable SYCL devices",
           device.get_info<sycl::info::device::name>());
    }
  }
}

QueueLocation locate(void* queue) {
  refuse_second_libsycl();
  return sycl_runtime::checked("examine a queue", [&] {
    const auto& theirs = *static_cast<const sycl::queue*>(queue);
    const SharedPlace place =
        sycl_runtime::own<SyclPlace>(SyclPlace{theirs.get_device(), theirs.get_context()});
    const unsigned index = index_of(place->device);
    QueueLocation home{.index = index, .open = [place, index](bool map_pages) {
                         return open_place(place, index, map_pages);
                       }};
    const SharedPlace usual = default_place(inventory().devices[index]);
    if (place->device != usual->device || place->context != usual->context) {
      // DPC++ hashes both to the addresses of objects that a driver keeps alive.
      home.context = fmt::format("{:x}/{:x}", std::hash<sycl::context>{}(place->context),
                                 std::hash<sycl::device>{}(place->device));
    }
    return home;
  });
}

constexpr Family sycl_family{"sycl", list_devices, open_device, locate};

}  // namespace

void refuse_second_libsycl() {
  const std::string own = fmt::format("libsycl.so.{}", __LIBSYCL_MAJOR_VERSION);
  if (const auto other = loaded_libsycl(own)) {
    fail(ErrorCode::unsupported,
         "the queue may belong to {}, but Plimsoll already uses {}: load only one release of oneAPI, and do "
         "so before Plimsoll lists or opens a device",
         other->description(), own);
  }
}

}  // namespace plimsoll::detail

const char* plimsoll_module_version() noexcept { return PLIMSOLL_VERSION; }

const plimsoll::detail::Family* plimsoll_sycl_start(bool (*is_inherited)()) {
  plimsoll::detail::sycl_runtime::watch_forks(is_inherited);
  return &plimsoll::detail::sycl_family;
}
