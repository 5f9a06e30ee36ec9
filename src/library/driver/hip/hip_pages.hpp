#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "library/driver/hip/hip_library.hpp"

namespace plimsoll::detail {

/// Page mapping with CUDA's rules, on top of ROCm's. Thread-safe.
///
/// - ROCm refuses access to mappings of mixed sizes in one reservation. So each page is made of equal pieces.
/// - It refuses fills and copies that run from one mapping into the next. bytes_in_mapping says where to cut.
/// - It holds a released piece for as long as the addresses at which it was mapped are reserved. Such pieces
///   serve later pages, so that the card never holds more than the most that was in use.
/// - It may ignore the alignment of a reservation.
class HipPages {
 public:
  static HipPages& get();

  cu::Result reserve(cu::Pointer* address, std::size_t bytes, std::size_t alignment);
  cu::Result unreserve(cu::Pointer address);
  /// `properties` are in the layout of the release.
  cu::Result create(std::uint64_t* page, std::size_t bytes, cu::Device device,
                    const cu::AllocationProperties* properties);
  /// The page must have been unmapped.
  cu::Result release(std::uint64_t page);
  cu::Result map(cu::Pointer address, std::uint64_t page);
  cu::Result unmap(Range range) const;
  cu::Result set_access(Range range, const cu::AccessDescription* users, std::size_t count) const;

  /// How many of the `bytes` from `address` on one fill or copy may cover.
  [[nodiscard]] std::size_t bytes_in_mapping(cu::Pointer address, std::size_t bytes);
  /// What new pages can have although the runtime does not count it as free.
  [[nodiscard]] std::size_t spare_bytes(cu::Device device);

 private:
  /// The runtime's handle, which is released with the last owner.
  using Piece = std::shared_ptr<void>;
  struct Page {
    cu::Device device = 0;
    std::vector<Piece> pieces{};
  };
  struct Reservation {
    /// As the runtime knows it.
    Range whole;
    /// All that have ever been mapped in it.
    std::set<Piece> pieces{};
  };

  // These need the lock.
  Reservation* reservation_at(cu::Pointer address);
  Piece take_spare(cu::Device device);
  void keep_spare(const Page& page);

  const HipLibrary& hip_ = HipLibrary::get();
  std::mutex mutex_;
  /// By the aligned address that was handed out.
  std::map<cu::Pointer, Reservation> reservations_;
  std::map<std::uint64_t, Page> pages_;
  std::uint64_t last_page_ = 0;
  std::map<cu::Device, std::vector<std::weak_ptr<void>>> spare_;
};

}  // namespace plimsoll::detail
