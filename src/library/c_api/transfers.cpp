#include <vector>

#include "library/c_api/boundary.hpp"

using namespace plimsoll::c_api;

plimsoll_status plimsoll_copy(const plimsoll_stream* stream, void* to, const void* from, size_t bytes) {
  return guarded([&] { stream_of(stream).copy(to, from, bytes); });
}

plimsoll_status plimsoll_copy_box(const plimsoll_stream* stream, void* to, plimsoll_pitch to_pitch,
                                  const void* from, plimsoll_pitch from_pitch, plimsoll_extent extent) {
  return guarded([&] {
    stream_of(stream).copy(to, {to_pitch.row_bytes, to_pitch.slice_bytes}, from,
                           {from_pitch.row_bytes, from_pitch.slice_bytes}, extent_from(extent));
  });
}

plimsoll_status plimsoll_copy_pieces(const plimsoll_stream* stream, const plimsoll_piece* pieces,
                                     size_t count) {
  return guarded([&] {
    std::vector<plimsoll::Piece> list;
    list.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      const plimsoll_piece& piece = (&required(pieces, "pieces"))[index];
      list.push_back({piece.to, piece.from, piece.bytes});
    }
    stream_of(stream).copy(list);
  });
}

plimsoll_status plimsoll_fill(const plimsoll_stream* stream, void* to, const void* pattern,
                              size_t pattern_bytes, size_t count) {
  return guarded([&] { stream_of(stream).fill(to, pattern, pattern_bytes, count); });
}

plimsoll_status plimsoll_prefetch(const plimsoll_stream* stream, const void* pointer, size_t bytes,
                                  plimsoll_affinity to) {
  return guarded([&] {
    stream_of(stream).prefetch(pointer, bytes, enumerator(to, plimsoll::Affinity::host, "affinity"));
  });
}

plimsoll_status plimsoll_get_transfers(const plimsoll_device* device, plimsoll_route route,
                                       plimsoll_transfer_count* count) {
  return guarded([&] {
    const auto [transfers, bytes] =
        device_of(device).transfers(enumerator(route, plimsoll::Route::relayed, "route"));
    required(count, "count") = {transfers, bytes};
  });
}

plimsoll_status plimsoll_shared_range_create(size_t bytes, const plimsoll_device* const* devices,
                                             size_t device_count,
                                             const plimsoll_shared_range_options* options,
                                             plimsoll_shared_range** range) {
  return create(range, "range", [&] {
    std::vector<plimsoll::Device> list;
    list.reserve(device_count);
    for (std::size_t index = 0; index < device_count; ++index) {
      list.push_back(required((&required(devices, "devices"))[index], "devices[i]").value);
    }
    const auto theirs = read_struct(options);
    plimsoll::SharedRangeOptions ours;
    if (theirs.own_pages != nullptr) ours.own_pages = theirs.own_pages->value;
    if (theirs.label != nullptr) ours.label = theirs.label;
    return plimsoll::SharedRange{bytes, list, ours};
  });
}

void plimsoll_shared_range_destroy(plimsoll_shared_range* range) { delete range; }

void* plimsoll_shared_range_data(const plimsoll_shared_range* range) {
  return range != nullptr ? range->value.data() : nullptr;
}

plimsoll_status plimsoll_shared_range_move(const plimsoll_shared_range* range, const plimsoll_stream* stream,
                                           size_t offset, size_t bytes, plimsoll_affinity to) {
  return guarded([&] {
    const plimsoll::SharedRange& ours = required(range, "range").value;
    if (enumerator(to, plimsoll::Affinity::host, "affinity") == plimsoll::Affinity::host) {
      ours.move_to_host(stream_of(stream), offset, bytes);
    } else {
      ours.move_to_device(stream_of(stream), offset, bytes);
    }
  });
}
