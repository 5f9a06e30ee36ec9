#pragma once

#include <plimsoll/error.hpp>

namespace plimsoll::detail {

/// Something above the heap that can give memory back when a request would otherwise fail.
class Reclaimer {
 public:
  Reclaimer() = default;
  Reclaimer(const Reclaimer&) = delete;
  Reclaimer& operator=(const Reclaimer&) = delete;
  virtual ~Reclaimer() = default;

  /// Runs on the requesting thread with no lock held. True asks for the request to be tried again.
  virtual bool reclaim(const Shortage& shortage) = 0;
};

}  // namespace plimsoll::detail
