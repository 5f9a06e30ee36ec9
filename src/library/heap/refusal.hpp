#pragma once

#include <plimsoll/error.hpp>
#include <plimsoll/statistics.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "library/heap/request.hpp"

namespace plimsoll::detail {

struct Refusal {
  static constexpr std::size_t most_holders = 5;

  std::string_view heap;
  /// It completes the words "cannot ...".
  std::string_view action;
  std::string_view label;
  Shortage shortage;
  bool is_arena = false;
  /// The request was for a lower budget.
  bool is_new_budget = false;
  bool is_capturing = false;
  /// It is empty unless the driver ran out.
  std::string_view driver_message;
  /// It says what else could be done, and may be empty.
  std::string_view advice;
  Statistics statistics;
  std::vector<Holder> holders;
};

/// Returns the message of OutOfMemory.
std::string describe(const Refusal& refusal);

/// Returns the error for a request that is larger than the device's cap on one allocation.
OutOfMemory past_cap(std::string_view heap, std::string_view action, const Request& request,
                     std::size_t budget_bytes, std::size_t cap_bytes);

}  // namespace plimsoll::detail
