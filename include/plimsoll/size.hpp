#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace plimsoll {

/// Reads "1048576", "512MiB", "8g" (binary) or "1.5 GB" (decimal), in any letter case. Throws Error.
PLIMSOLL_API std::size_t parse_size(std::string_view text);

/// A size for people to read, such as "1.50 GiB".
PLIMSOLL_API std::string format_size(std::size_t bytes);

/// The most physical memory that Plimsoll may hold on a device.
class PLIMSOLL_API Budget {
 public:
  constexpr Budget(std::size_t bytes) noexcept : bytes_{bytes} {}

  /// A share of the device's total memory, above 0 and at most 100.
  static Budget percent(double percent);
  /// What the device has free when the budget is applied, plus what Plimsoll already holds.
  static Budget free_now() noexcept;
  /// Reads a size, a percentage such as "80%", or "free". Throws Error.
  static Budget parse(std::string_view text);

  /// The budget on a device that has `total_bytes`, of which Plimsoll could get `available_bytes`.
  [[nodiscard]] std::size_t bytes(std::size_t total_bytes, std::size_t available_bytes) const noexcept;
  [[nodiscard]] constexpr bool is_free_now() const noexcept { return free_now_; }

 private:
  std::size_t bytes_ = 0;
  double percent_ = 0;
  bool free_now_ = false;
};

inline namespace literals {

constexpr std::size_t operator""_KiB(unsigned long long count) noexcept { return count << 10U; }
constexpr std::size_t operator""_MiB(unsigned long long count) noexcept { return count << 20U; }
constexpr std::size_t operator""_GiB(unsigned long long count) noexcept { return count << 30U; }
constexpr std::size_t operator""_TiB(unsigned long long count) noexcept { return count << 40U; }

}  // namespace literals
}  // namespace plimsoll
