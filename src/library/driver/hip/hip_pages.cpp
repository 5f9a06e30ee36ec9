#include "library/driver/hip/hip_pages.hpp"

#include <algorithm>

#include "support/abi/cuda_abi.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t piece_bytes = cu::page_bytes;

}  // namespace

HipPages& HipPages::get() {
  static auto* pages = new HipPages;  // Pages are released during exit too.
  return *pages;
}

cu::Result HipPages::reserve(cu::Pointer* address, std::size_t bytes, std::size_t alignment) {
  alignment = std::max(alignment, piece_bytes);
  Range whole{0, bytes + alignment};
  const cu::Result result = hip_.call(hip_.alike.address_reserve, &whole.address, whole.bytes, 0U, 0U, 0U);
  if (result != cu::success) return result;
  *address = round_up(whole.address, alignment);
  const std::lock_guard lock{mutex_};
  reservations_[*address] = {whole};
  return result;
}

cu::Result HipPages::unreserve(cu::Pointer address) {
  const std::lock_guard lock{mutex_};
  const auto entry = reservations_.extract(address);
  if (!entry) return cu::invalid_value;
  return hip_.call(hip_.alike.address_free, entry.mapped().whole.address, entry.mapped().whole.bytes);
}

cu::Result HipPages::create(std::uint64_t* page, std::size_t bytes, cu::Device device,
                            const cu::AllocationProperties* properties) {
  const std::lock_guard lock{mutex_};
  Page made{device};
  while (made.pieces.size() * piece_bytes < bytes) {
    Piece piece = take_spare(device);
    if (!piece) {
      std::uint64_t handle = 0;
      const cu::Result result = hip_.call(hip_.alike.page_create, &handle, piece_bytes, properties, 0U);
      if (result != cu::success) {
        keep_spare(made);
        return result;
      }
      piece = {pointer_to(handle),
               [this](void* owned) { hip_.call(hip_.alike.page_release, address_of(owned)); }};
    }
    made.pieces.push_back(std::move(piece));
  }
  pages_[*page = ++last_page_] = std::move(made);
  return cu::success;
}

cu::Result HipPages::release(std::uint64_t page) {
  const std::lock_guard lock{mutex_};
  const auto entry = pages_.extract(page);
  if (!entry) return cu::invalid_value;
  keep_spare(entry.mapped());
  return cu::success;
}

cu::Result HipPages::map(cu::Pointer address, std::uint64_t page) {
  std::vector<Piece> pieces;
  {
    const std::lock_guard lock{mutex_};
    Reservation* reservation = reservation_at(address);
    if (reservation == nullptr) return cu::invalid_value;
    pieces = pages_.at(page).pieces;
    reservation->pieces.insert(pieces.begin(), pieces.end());
  }
  // Without the lock, as ROCm waits here for the work of blocking streams.
  Range mapped{address, 0};
  for (const Piece& piece : pieces) {
    const cu::Result result =
        hip_.call(hip_.alike.map, mapped.end(), piece_bytes, 0U, address_of(piece.get()), 0U);
    if (result != cu::success) {
      unmap(mapped);
      return result;
    }
    mapped.bytes += piece_bytes;
  }
  return cu::success;
}

cu::Result HipPages::unmap(Range range) const {
  cu::Result worst = cu::success;
  for (Address address = range.address; address < range.end(); address += piece_bytes) {
    worst = std::max(worst, hip_.call(hip_.alike.unmap, address, piece_bytes));
  }
  return worst;
}

cu::Result HipPages::set_access(Range range, const cu::AccessDescription* users, std::size_t count) const {
  cu::Result result = cu::success;
  for (Address address = range.address; address < range.end() && result == cu::success;
       address += piece_bytes) {
    result = hip_.call(hip_.alike.set_access, address, piece_bytes, users, count);
  }
  return result;
}

std::size_t HipPages::bytes_in_mapping(cu::Pointer address, std::size_t bytes) {
  const std::size_t rest_bytes = piece_bytes - (address % piece_bytes);
  if (bytes <= rest_bytes) return bytes;
  const std::lock_guard lock{mutex_};
  return reservation_at(address) != nullptr ? rest_bytes : bytes;
}

std::size_t HipPages::spare_bytes(cu::Device device) {
  const std::lock_guard lock{mutex_};
  auto& spare = spare_[device];
  std::erase_if(spare, [](const auto& piece) { return piece.expired(); });
  return spare.size() * piece_bytes;
}

HipPages::Reservation* HipPages::reservation_at(cu::Pointer address) {
  const auto above = reservations_.upper_bound(address);
  if (above == reservations_.begin()) return nullptr;
  Reservation& below = std::prev(above)->second;
  return below.whole.contains(address) ? &below : nullptr;
}

HipPages::Piece HipPages::take_spare(cu::Device device) {
  Piece piece;
  for (auto& spare = spare_[device]; !piece && !spare.empty(); spare.pop_back()) piece = spare.back().lock();
  return piece;
}

void HipPages::keep_spare(const Page& page) {
  auto& spare = spare_[page.device];
  spare.insert(spare.end(), page.pieces.begin(), page.pieces.end());
}

}  // namespace plimsoll::detail
