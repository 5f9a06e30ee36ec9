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

  // Both run on the requesting thread with no lock held. True asks for the request to be tried again.

  /// Gives back what nobody wants any more. It is called before every failure and sleep.
  virtual bool collect() = 0;
  /// Gives up what is still in use. After one false it is not asked again for that request.
  virtual bool reclaim(const Shortage& shortage) = 0;
};

}  // namespace plimsoll::detail
