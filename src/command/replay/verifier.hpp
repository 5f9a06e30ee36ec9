#pragma once

#include <memory>
#include <span>
#include <vector>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Stamps a block's two ends and one word in every 2 MiB, and reads them back before its free. Both happen
/// in stream order and without waiting, so a block that overlaps another, or whose pages were reused or
/// moved too early, shows the wrong words.
class Verifier {
 public:
  /// The streams must outlive it.
  Verifier(Driver& driver, std::vector<NativeStream> streams);
  Verifier(const Verifier&) = delete;
  Verifier& operator=(const Verifier&) = delete;
  ~Verifier();

  /// `serial` is different for each block, and names it in errors.
  void stamp(Range block, std::uint64_t serial, NativeStream stream);
  void check(Range block, std::uint64_t serial, NativeStream stream);
  /// Waits for the checks so far. Throws Error if one of them failed. stamp and check may call it too.
  void flush();

 private:
  /// Evenly spaced words of one block.
  struct Words {
    Range block;
    std::uint64_t serial = 0;
    Address first = 0;
    std::size_t word_bytes = 0;
    std::span<std::uint64_t> staged;
  };

  template <class Visit>
  void for_each_words(Range block, std::uint64_t serial, Visit visit);

  Driver& driver_;
  std::vector<NativeStream> streams_;
  std::shared_ptr<void> staging_;
  std::size_t staged_words_ = 0;
  std::vector<Words> pending_;
};

}  // namespace plimsoll::detail
