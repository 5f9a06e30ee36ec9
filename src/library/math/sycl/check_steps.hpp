#pragma once

#include "library/math/sycl/kernel_parts.hpp"

namespace plimsoll::detail::sycl_math {

/// Work-groups of one item are a processor's.
inline CheckWorker worker_of(Item item, int lanes = 1) {
  return {place_of(item), items_of(item), lanes, group_size_of(item) == 1};
}

/// A single work-group writes the scan result. Several add to one that has been cleared.
struct Scan {
  Check check;
  int lanes;

  void operator()(Item item) const {
    const ScanResult own = scan_share(check, worker_of(item, lanes));
    const ScanResult found{sycl::reduce_over_group(item.get_group(), own.flaw, sycl::maximum<>{}),
                           sycl::reduce_over_group(item.get_group(), own.fingerprint, sycl::plus<>{})};
    if (local_place_of(item) != 0) return;
    if (groups_of(item) == 1) {
      *check.scan_result = found;
    } else if (is_stopped(&found)) {
      GlobalAtomic<std::uint32_t>{check.scan_result->flaw}.fetch_max(found.flaw);
      GlobalAtomic<std::uint32_t>{check.scan_result->fingerprint}.fetch_add(found.fingerprint);
    }
  }
};

struct Conclude {
  /// Not every GPU has atomics in host memory.
  struct HostWords {
    static std::uint64_t load(const volatile std::uint64_t& word) {
      const std::uint64_t value = word;
      sycl::atomic_fence(sycl::memory_order::acquire, sycl::memory_scope::system);
      return value;
    }
    static void store(volatile std::uint64_t& word, std::uint64_t value) {
      sycl::atomic_fence(sycl::memory_order::release, sycl::memory_scope::system);
      word = value;
    }
  };

  Check check;

  void operator()(Item item) const { conclude_share<HostWords>(check, worker_of(item)); }
};

}  // namespace plimsoll::detail::sycl_math
