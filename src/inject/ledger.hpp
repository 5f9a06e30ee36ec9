#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace plimsoll::inject {

/// Counts what the program holds of one device's budget, or of the host limit, where the driver does the
/// allocating. Thread-safe.
class Ledger {
 public:
  struct GiveBack {
    std::size_t bytes;
    void operator()(Ledger* ledger) const noexcept { ledger->taken_bytes_ -= bytes; }
  };
  /// Bytes that are taken for as long as it lives: from before the driver is asked until it has freed.
  using Charge = std::unique_ptr<Ledger, GiveBack>;

  /// The first call for a device fixes its budget, from the driver's own figures. One that cannot say what is
  /// free passes the total.
  static Ledger& of_device(std::uint64_t device, std::size_t total_bytes, std::size_t free_bytes) noexcept;
  /// For memory that has overflowed. Without --overflow it grants nothing.
  static Ledger& of_host() noexcept;

  explicit Ledger(std::optional<std::size_t> limit_bytes) noexcept : limit_bytes_{limit_bytes} {}

  /// Nothing if the run sets none: every request is then granted.
  [[nodiscard]] std::optional<std::size_t> limit_bytes() const noexcept { return limit_bytes_; }
  [[nodiscard]] std::size_t free_bytes() const noexcept;

  /// Null if they do not fit.
  [[nodiscard]] Charge charge(std::size_t bytes) noexcept;

 private:
  std::optional<std::size_t> limit_bytes_;
  std::atomic<std::size_t> taken_bytes_{0};
};

/// Call when a request has been given host memory. The first call tells the user.
void note_overflow(std::size_t bytes) noexcept;

}  // namespace plimsoll::inject
