#pragma once

#include "library/math/sycl/kernel_parts.hpp"

namespace plimsoll::detail::sycl_math {

/// Factorises a small matrix in one work-group, as LAPACK would leave it. All items take each decision
/// themselves, from the same values.
template <class T>
struct FactoriseSmall {
  /// For Cholesky, the stored triangle is its lower one.
  Dense<T> a;
  std::int64_t size;
  /// Null for Cholesky.
  std::int64_t* pivots;
  std::int32_t* result;

  void operator()(Item item) const {
    std::int64_t bad_pivot = 0;
    for (std::int64_t k = 0; k < size; ++k) {
      const bool is_lu = pivots != nullptr;
      const std::int64_t row = is_lu ? largest_below(k) : k;
      const T pivot = is_lu ? a(row, k) : root_of(a(k, k));
      sycl::group_barrier(item.get_group());
      if (is_lu && place_of(item) == 0) pivots[k] = row + 1;
      if (is_zero(pivot)) {
        if (bad_pivot == 0) bad_pivot = k + 1;
        if (is_lu) continue;
        break;
      }
      for (std::int64_t j = place_of(item); row != k && j < size; j += items_of(item))
        std::swap(a(k, j), a(row, j));
      sycl::group_barrier(item.get_group());
      for (std::int64_t i = k + place_of(item); i < size; i += items_of(item))
        a(i, k) = i == k ? pivot : a(i, k) / pivot;
      sycl::group_barrier(item.get_group());
      update(item, k, is_lu);
      sycl::group_barrier(item.get_group());
    }
    if (place_of(item) == 0) *result = static_cast<std::int32_t>(bad_pivot);
  }

 private:
  static auto magnitude_of(T value) {
    if constexpr (is_complex_number<T>) {
      return sycl::fabs(value.re) + sycl::fabs(value.im);
    } else {
      return sycl::fabs(value);
    }
  }

  /// Zero unless the real part is positive.
  static T root_of(T value) {
    if constexpr (is_complex_number<T>) {
      return {value.re > 0 ? sycl::sqrt(value.re) : 0, 0};
    } else {
      return value > 0 ? sycl::sqrt(value) : 0;
    }
  }

  [[nodiscard]] std::int64_t largest_below(std::int64_t k) const {
    std::int64_t largest = k;
    for (std::int64_t i = k + 1; i < size; ++i) {
      if (magnitude_of(a(i, k)) > magnitude_of(a(largest, k))) largest = i;
    }
    return largest;
  }

  void update(Item item, std::int64_t k, bool is_lu) const {
    for (std::int64_t j = k + 1; j < size; ++j) {
      const T factor = is_lu ? a(k, j) : conjugate_if(true, a(j, k));
      for (std::int64_t i = (is_lu ? k + 1 : j) + place_of(item); i < size; i += items_of(item))
        a(i, j) -= a(i, k) * factor;
    }
  }
};

/// Leaves the status of a factorisation by oneMKL.
struct StoreStatus {
  std::int32_t* result;
  std::int32_t status;

  void operator()(Item /*item*/) const { *result = status; }
};

}  // namespace plimsoll::detail::sycl_math
