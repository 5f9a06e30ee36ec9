#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace plimsoll::inject {

/// Counts what the process holds of one card's budget through all APIs, or of the host limit. Thread-safe.
class Ledger {
 public:
  struct GiveBack {
    std::size_t bytes;
    void operator()(Ledger* ledger) const noexcept { ledger->taken_bytes_ -= bytes; }
  };
  /// Bytes that are taken for as long as it lives: from before the driver is asked until it has freed.
  using Charge = std::unique_ptr<Ledger, GiveBack>;

  /// Frees memory that the process holds and does not use, until `try_again` is true or there is no more.
  class Cache {
   public:
    virtual bool give_way(const std::function<bool()>& try_again) = 0;

   protected:
    Cache() = default;
    ~Cache() = default;
  };

  /// `card` is as in support/abi/card.hpp. The first call for a card fixes its budget, from the driver's own
  /// figures. One that cannot say what is free passes the total.
  static Ledger& of_device(std::uint64_t device, const std::string& card, std::size_t total_bytes,
                           std::size_t free_bytes);
  /// For a card that the program may never use, and so null unless the run has a budget. Only a budget of
  /// "free" asks for the free bytes, and is not fixed while they are unknown.
  static const Ledger* of_card(const std::string& card, std::size_t total_bytes,
                               const std::function<std::optional<std::size_t>()>& measure_free_bytes);
  /// The budget that a device has, or else would have with these figures.
  static std::optional<std::size_t> budget_of_device(std::uint64_t device, std::size_t total_bytes,
                                                     std::size_t free_bytes) noexcept;
  /// For memory that has overflowed. Without --overflow it grants nothing.
  static Ledger& of_host() noexcept;

  explicit Ledger(std::optional<std::size_t> limit_bytes) noexcept
      : limit_bytes_{limit_bytes}, overflow_limit_bytes_{limit_bytes.value_or(SIZE_MAX)} {}

  /// Nothing if the run sets none.
  [[nodiscard]] std::optional<std::size_t> limit_bytes() const noexcept { return limit_bytes_; }
  [[nodiscard]] std::size_t free_bytes() const noexcept;
  /// Lowers a driver's answers to what the budget allows. Either may be null.
  void correct(std::size_t* free_bytes, std::size_t* total_bytes) const noexcept;

  /// Null if they do not fit.
  [[nodiscard]] Charge charge(std::size_t bytes) noexcept;

  /// A card has one at most. It is never destroyed.
  void set_cache(Cache& cache) noexcept { cache_ = &cache; }
  bool make_room(const std::function<bool()>& try_again);

 private:
  [[nodiscard]] std::size_t limit_here() const noexcept;

  std::optional<std::size_t> limit_bytes_;
  /// The limit within a CanOverflow.
  std::atomic<std::size_t> overflow_limit_bytes_;
  std::atomic<std::size_t> taken_bytes_{0};
  std::atomic<Cache*> cache_{nullptr};
};

/// While it lives, this thread's request can get host memory. So it leaves the last of the card to the
/// driver, whose kernels cannot overflow. Any other request may take that room, as it could without the run.
class CanOverflow {
 public:
  explicit CanOverflow(bool can = true) noexcept;
  CanOverflow(const CanOverflow&) = delete;
  CanOverflow& operator=(const CanOverflow&) = delete;
  ~CanOverflow();

 private:
  bool could_before_;
};

/// Call when a request has been given host memory. The first call tells the user.
void note_overflow(std::size_t bytes) noexcept;
/// Call when the program takes memory that no budget limits. Under a budget, the first call tells the user.
void note_outside_budget(std::string_view what) noexcept;

}  // namespace plimsoll::inject
