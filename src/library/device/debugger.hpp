#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <plimsoll/error.hpp>
#include <string>

#include "library/diagnostics/labels.hpp"
#include "library/driver/driver.hpp"
#include "library/heap/request.hpp"

namespace plimsoll::detail {

/// Implements debug mode. It puts guards around each block, fills new and freed ones with patterns, and lists
/// those that are live. It waits for the stream at each step, so that the host may touch a block as soon as
/// it has it and a fault is reported by the free that finds it. It is thread-safe.
class Debugger {
 public:
  static constexpr std::uint8_t guard_byte = 0xFD;
  /// As a float or a double, this is a NaN.
  static constexpr std::uint8_t new_byte = 0xFF;
  static constexpr std::uint8_t freed_byte = 0xDD;

  struct Entry {
    /// The heap gave `outer`, and the program sees `inner`.
    Range outer;
    Range inner;
    LabelId label = 0;
    std::string site;
    bool has_guards = false;
    bool has_other_streams = false;
  };

  explicit Debugger(Driver& driver) noexcept : driver_{driver} {}

  /// Returns the bytes that a block takes with its guards.
  [[nodiscard]] std::size_t padded_bytes(const Request& request) const noexcept;

  /// Takes charge of a new block, and returns the program's address. `stream` is nothing during a capture.
  Address adopt(Address outer, const Request& request, std::optional<NativeStream> stream, const Site& site);
  /// Gives up a block that is being freed. It returns nothing if no block starts at `address`.
  std::optional<Entry> remove(Address address);
  /// Returns the error if the block's guards were overwritten.
  std::optional<Error> check_and_scrub(const Entry& entry, std::optional<NativeStream> stream);

  /// The contents of the label's blocks, or of all for the label zero, are about to be lost with their
  /// guards.
  void give_up_guards(LabelId label);

  /// Returns the heap's address for a block of the program.
  std::optional<Address> outer_address(Address address, bool for_other_stream);
  /// Returns the program's block that holds `address`, or an empty range.
  [[nodiscard]] Range inner_range(Address address) const;
  /// Describes the block, with its label and call site, whose bytes or guards hold `address`.
  [[nodiscard]] std::optional<std::string> describe_around(Address address) const;
  /// The result is empty if no block is live.
  [[nodiscard]] std::string describe_leaks() const;

 private:
  [[nodiscard]] std::optional<std::size_t> first_damage(Range guard, NativeStream stream) const;

  Driver& driver_;
  mutable std::mutex mutex_;
  /// The key is the program's address.
  std::map<Address, Entry> entries_;
};

}  // namespace plimsoll::detail
