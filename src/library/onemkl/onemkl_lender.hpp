#pragma once

#include <functional>
#include <plimsoll/onemkl_memory.hpp>

#include "support/base/range.hpp"

namespace plimsoll::detail {

struct LoanTerms {
  Range memory{};
  /// A block that lies past the end of the memory comes from the heap, in place of being refused.
  bool may_use_heap = true;
  bool may_make_lasting_pool = true;
  /// Blocks until no earlier work is using the memory.
  std::function<void()> wait_for_work{};
};

/// How the module for math on SYCL lends memory to oneMKL. Its BackendServices are one of these too.
class OnemklLender {
 public:
  OnemklLender() = default;
  OnemklLender(const OnemklLender&) = delete;
  OnemklLender& operator=(const OnemklLender&) = delete;
  virtual ~OnemklLender() = default;

  /// Runs `calls` on these terms, which are not used afterwards, and returns what oneMKL asked for.
  virtual onemkl::Need lend_to_onemkl(const LoanTerms& terms, const std::function<void()>& calls) = 0;
};

}  // namespace plimsoll::detail
