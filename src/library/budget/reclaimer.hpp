#pragma once

#include <cstdint>
#include <plimsoll/error.hpp>
#include <plimsoll/statistics.hpp>
#include <string>

namespace plimsoll::detail {

/// Something above the heap that can give memory back when a request would otherwise be refused.
///
/// A request asks the reclaimers of its device first, and then those of its account, each in the order in
/// which they were added. They run on the requesting thread with no lock held.
class Reclaimer {
 public:
  /// The kind decides which requests may ask it.
  enum class Kind : std::uint8_t {
    /// It frees memory that nobody wants any more.
    unused_memory,
    /// It asks the program to free something. After it has declined once, the request does not ask again.
    program,
    /// It moves live data off the device, which a capture cannot wait for.
    eviction,
  };

  explicit Reclaimer(Kind kind) noexcept : kind_{kind} {}
  Reclaimer(const Reclaimer&) = delete;
  Reclaimer& operator=(const Reclaimer&) = delete;
  virtual ~Reclaimer() = default;

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  /// Tries to free about `lacking_bytes`, and returns true if the request should be tried again.
  virtual bool reclaim(const Shortage& shortage, std::size_t lacking_bytes) = 0;
  /// Frees the blocks that it keeps only for speed, so that no figure and no trim counts them as live.
  virtual void free_spare_blocks() {}
  /// Returns a sentence for the message of a refusal, or nothing.
  [[nodiscard]] virtual std::string advice() { return {}; }
  virtual void add_statistics(Statistics& /*statistics*/) const {}

 private:
  Kind kind_;
};

}  // namespace plimsoll::detail
