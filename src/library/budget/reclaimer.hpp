#pragma once

#include <plimsoll/error.hpp>
#include <plimsoll/statistics.hpp>
#include <string>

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

/// What can move data off the devices of one budget. It is asked after the reclaimer, and with no lock held.
class Spiller {
 public:
  Spiller() = default;
  Spiller(const Spiller&) = delete;
  Spiller& operator=(const Spiller&) = delete;
  virtual ~Spiller() = default;

  /// Frees about `bytes`. False if it freed nothing.
  virtual bool spill(std::size_t bytes) = 0;
  /// A sentence for the message of a refusal, or nothing.
  [[nodiscard]] virtual std::string advice() = 0;
  virtual void add_statistics(Statistics& statistics) const = 0;
};

}  // namespace plimsoll::detail
