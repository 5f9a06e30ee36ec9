#include "library/transfer/transfer.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "library/device/access.hpp"
#include "library/driver/host/host_copy.hpp"
#include "library/driver/host/host_driver.hpp"
#include "library/transfer/routes.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t longest_pattern_bytes = 128;
constexpr std::size_t seed_bytes = 4096;

std::size_t checked_product(std::size_t a, std::size_t b) {
  if (b != 0 && a > largest_block_bytes / b) {
    fail(ErrorCode::invalid_argument, "{} times {} bytes is more than any memory holds", b, a);
  }
  return a * b;
}

/// Returns an end's address and place, once it is known to have room for `bytes`.
std::pair<Address, Place> resolve(Locator& locator, const Source& end, std::size_t bytes) {
  auto [address, room_bytes] = Access::room(end);
  if (bytes > std::min(room_bytes, largest_block_bytes)) {
    fail(ErrorCode::invalid_argument, "a transfer of {} bytes runs past the end of {}", bytes,
         room_bytes == SIZE_MAX ? "any memory"
                                : fmt::format("its block, which has {} bytes left there", room_bytes));
  }
  const Place place = locator.locate(address, bytes);
  return {address, place};
}

struct Batch {
  Place to;
  Place from;
  boost::container::small_vector<Copy, 1> copies{};
  TransferCount count{};
};

void send(const DeviceStream& stream, const Batch& batch, HostMemoryOwner owner = HostMemoryOwner::program) {
  // This runs after a failure too, as a part may have been queued.
  const ScopeExit note{[&] {
    if (owner == HostMemoryOwner::program && (batch.to.device == nullptr || batch.from.device == nullptr))
      note_work_on_host_memory(stream);
  }};
  const std::span<const Copy> copies{batch.copies.data(), batch.copies.size()};
  stream.device.transfer_counts().add(copy_by_best_route(stream, batch.to, batch.from, copies), batch.count);
}

/// Fills in what a pitch leaves out, and returns the bytes from the box's first to its last.
std::size_t complete(Pitch& pitch, const Extent& extent) {
  if (pitch.row_bytes == 0) pitch.row_bytes = extent.row_bytes;
  const std::size_t slice_bytes =
      checked_product(pitch.row_bytes, extent.rows - 1) + checked_product(extent.row_bytes, 1);
  if (pitch.slice_bytes == 0) pitch.slice_bytes = checked_product(pitch.row_bytes, extent.rows);
  if (pitch.row_bytes < extent.row_bytes || pitch.slice_bytes < slice_bytes) {
    fail(ErrorCode::invalid_argument,
         "a pitch of {} bytes a row and {} a slice is too small for slices of {} rows of {} bytes",
         pitch.row_bytes, pitch.slice_bytes, extent.rows, extent.row_bytes);
  }
  return checked_product(pitch.slice_bytes, extent.slices - 1) + slice_bytes;
}

Copy without_gaps_as_one_row(const Copy& copy) {
  const bool is_dense = copy.count == 1 || (copy.to_pitch == copy.bytes && copy.from_pitch == copy.bytes);
  return is_dense ? Copy{copy.to, copy.from, copy.total_bytes()} : copy;
}

/// Calls `copy(offset, bytes)` to repeat the start of a range, of which `done_bytes` are written, to its end.
template <class CopyStart>
void double_up(std::size_t done_bytes, std::size_t bytes, CopyStart copy) {
  for (; done_bytes < bytes; done_bytes *= 2) copy(done_bytes, std::min(done_bytes, bytes - done_bytes));
}

void fill_on_host(Range range, std::span<const std::uint8_t> pattern) noexcept {
  const auto copy = [](const Copy& part) { copy_on_host({&part, 1}, Cache::keep); };
  copy({range.address, address_of(pattern.data()), pattern.size()});
  double_up(pattern.size(), range.bytes, [&](std::size_t offset, std::size_t bytes) {
    copy({range.address + offset, range.address, bytes});
  });
}

}  // namespace

void note_work_on_host_memory(const DeviceStream& stream) noexcept {
  Driver& driver = stream.driver();
  if (driver.is_gone_or_capturing(stream.ref.handle)) return;
  attempt([&] {
    transfers_in_flight().on_host_memory.add(stream.device, driver.fence_own_work(stream.ref.handle));
  });
}

std::pair<Pitch, std::size_t> lay_out(const Extent& extent, std::size_t alignment) {
  // A bad alignment is left for the allocation to refuse.
  Pitch pitch{round_up(checked_product(extent.row_bytes, 1),
                       std::clamp(alignment, granule_bytes, largest_alignment))};
  pitch.slice_bytes = checked_product(pitch.row_bytes, extent.rows);
  return {pitch, checked_product(pitch.slice_bytes, extent.slices)};
}

void copy_pieces(const DeviceStream& stream, std::span<const Piece> pieces, HostMemoryOwner owner) {
  Locator locator{stream.device};
  boost::container::small_vector<Batch, 1> batches;
  TransferCount in_place;
  for (const Piece& piece : pieces) {
    if (piece.bytes == 0) continue;
    const auto [to, to_place] = resolve(locator, piece.to, piece.bytes);
    const auto [from, from_place] = resolve(locator, piece.from, piece.bytes);
    TransferCount* count = &in_place;
    if (to != from) {
      if (std::max(to, from) - std::min(to, from) < piece.bytes) {
        fail(ErrorCode::invalid_argument,
             "the {} bytes at {:#x} overlap those at {:#x} that they are copied to", piece.bytes, from, to);
      }
      const Batch wanted{to_place, from_place};
      auto batch = std::ranges::find_if(
          batches, [&](const Batch& each) { return each.to == wanted.to && each.from == wanted.from; });
      if (batch == batches.end()) {
        batches.push_back(wanted);
        batch = batches.end() - 1;
      }
      // Neighbours are not joined: their addresses may touch across two allocations, which one command cannot
      // span.
      batch->copies.push_back({to, from, piece.bytes});
      count = &batch->count;
    }
    ++count->transfers;
    count->bytes += piece.bytes;
  }
  if (in_place.transfers != 0) stream.device.transfer_counts().add(Route::none, in_place);
  for (const Batch& batch : batches) send(stream, batch, owner);
}

void copy_box(const DeviceStream& stream, Target to, Pitch to_pitch, Source from, Pitch from_pitch,
              const Extent& extent) {
  if (extent.row_bytes == 0 || extent.rows == 0 || extent.slices == 0) return;
  Locator locator{stream.device};
  const auto [to_address, to_place] = resolve(locator, to, complete(to_pitch, extent));
  const auto [from_address, from_place] = resolve(locator, from, complete(from_pitch, extent));
  Batch batch{to_place, from_place, {}, {1, extent.row_bytes * extent.rows * extent.slices}};
  if (to_address == from_address) {
    if (to_pitch.row_bytes != from_pitch.row_bytes || to_pitch.slice_bytes != from_pitch.slice_bytes) {
      fail(ErrorCode::invalid_argument, "a box cannot be copied onto itself with another pitch");
    }
    stream.device.transfer_counts().add(Route::none, batch.count);
    return;
  }

  Copy rows = without_gaps_as_one_row(
      {to_address, from_address, extent.row_bytes, extent.rows, to_pitch.row_bytes, from_pitch.row_bytes});
  const auto is_even = [&](Pitch pitch) { return pitch.slice_bytes == pitch.row_bytes * extent.rows; };
  if (rows.count == 1) {
    batch.copies = {without_gaps_as_one_row(
        {rows.to, rows.from, rows.bytes, extent.slices, to_pitch.slice_bytes, from_pitch.slice_bytes})};
  } else if (is_even(to_pitch) && is_even(from_pitch)) {
    batch.copies = {rows.rows(0, extent.rows * extent.slices)};
  } else {
    for (std::size_t slice = 0; slice < extent.slices; ++slice) {
      batch.copies.push_back(rows);
      rows.to += to_pitch.slice_bytes;
      rows.from += from_pitch.slice_bytes;
    }
  }
  send(stream, batch);
}

void fill_pattern(const DeviceStream& main, Target to, std::span<const std::uint8_t> pattern,
                  std::size_t count) {
  if (pattern.data() == nullptr || pattern.empty() || pattern.size() > longest_pattern_bytes) {
    fail(ErrorCode::invalid_argument, "a pattern has 1 to {} bytes, and is not null", longest_pattern_bytes);
  }
  if (count == 0) return;
  Locator locator{main.device};
  const std::size_t bytes = checked_product(pattern.size(), count);
  const auto [address, place] = resolve(locator, to, bytes);
  const Range range{address, bytes};
  const bool is_one_byte = std::ranges::count(pattern, pattern.front()) == std::ssize(pattern);
  const bool is_one_command = is_one_byte && place.is_on_device() && place.device == &main.device;
  if (place.host_reaches() && !is_one_command) {
    const auto fill = [&] { fill_on_host(range, pattern); };
    if (bytes <= most_bytes_of_short_work && run_if_idle(main.driver(), main.ref.handle, fill)) return;
    main.driver().enqueue(main.ref.handle, [range, kept = std::vector(pattern.begin(), pattern.end())] {
      fill_on_host(range, kept);
    });
    if (place.device == nullptr) note_work_on_host_memory(main);
    return;
  }
  work_on(*place.device, main, [&](const DeviceStream& stream) {
    Driver& driver = stream.driver();
    if (is_one_byte) {
      driver.fill(stream.ref.handle, range, pattern.front());
      return;
    }
    const std::size_t seeded_bytes = std::min(bytes, round_down(seed_bytes, pattern.size()));
    const Staging seed{stream, seed_bytes, Staging::Ready::at_once};
    fill_on_host({seed.address(), seeded_bytes}, pattern);
    driver.copy(stream.ref.handle, {range.address, seed.address(), seeded_bytes});
    double_up(seeded_bytes, bytes, [&](std::size_t offset, std::size_t part_bytes) {
      driver.copy(stream.ref.handle, {range.address + offset, range.address, part_bytes});
    });
  });
}

}  // namespace plimsoll::detail
