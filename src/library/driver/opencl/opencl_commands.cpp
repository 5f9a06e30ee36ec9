#include "library/driver/opencl/opencl_commands.hpp"

#include <array>

namespace plimsoll::detail::ocl {
namespace {

void queue_row(Handle queue, const Copy& row, Spot to, Spot from) {
  if (to.buffer == nullptr) {
    submit(api().read, queue, from.buffer, non_blocking, from.offset, row.bytes, pointer_to(row.to));
  } else if (from.buffer == nullptr) {
    submit(api().write, queue, to.buffer, non_blocking, to.offset, row.bytes, pointer_to(row.from));
  } else {
    submit(api().copy, queue, from.buffer, to.buffer, from.offset, to.offset, row.bytes);
  }
}

void queue_rectangle(Handle queue, const Copy& copy, Spot to, Spot from) {
  using Triple = std::array<Size, 3>;
  const Triple to_origin{to.offset % copy.to_pitch, to.offset / copy.to_pitch, 0};
  const Triple from_origin{from.offset % copy.from_pitch, from.offset / copy.from_pitch, 0};
  const Triple extent{copy.bytes, copy.count, 1};
  constexpr Size no_slices = 0;
  if (to.buffer == nullptr) {
    submit(api().read_rows, queue, from.buffer, non_blocking, from_origin.data(), to_origin.data(),
           extent.data(), copy.from_pitch, no_slices, copy.to_pitch, no_slices, pointer_to(copy.to));
  } else if (from.buffer == nullptr) {
    submit(api().write_rows, queue, to.buffer, non_blocking, to_origin.data(), from_origin.data(),
           extent.data(), copy.to_pitch, no_slices, copy.from_pitch, no_slices, pointer_to(copy.from));
  } else {
    submit(api().copy_rows, queue, from.buffer, to.buffer, from_origin.data(), to_origin.data(),
           extent.data(), copy.from_pitch, no_slices, copy.to_pitch, no_slices);
  }
}

/// OpenCL refuses rows that overlap, and two pitches within one buffer.
bool is_rectangle(const Copy& copy, Spot to, Spot from) {
  return copy.count > 1 && copy.to_pitch >= copy.bytes && copy.from_pitch >= copy.bytes &&
         (to.buffer != from.buffer || copy.to_pitch == copy.from_pitch);
}

/// Rows without gaps are one row.
Copy joined(const Copy& copy) {
  const bool is_dense = copy.to_pitch == copy.bytes && copy.from_pitch == copy.bytes;
  return is_dense ? Copy{copy.to, copy.from, copy.total_bytes()} : copy;
}

}  // namespace

void queue_fill(const Context& context, Handle queue, const Chunk& chunk, Range range, std::uint8_t value) {
  if (uses_buffers(context.model())) {
    const Spot spot = context.spot_in(chunk, range.address);
    submit(api().fill, queue, spot.buffer, &value, sizeof value, spot.offset, range.bytes);
  } else {
    const auto& fill = context.model() == Model::usm ? context.extensions().usm_fill : api().svm_fill;
    submit(fill, queue, pointer_to(range.address), &value, sizeof value, range.bytes);
  }
}

void queue_pointer_copy(const Context& context, Handle queue, const Copy& copy) {
  const auto& copy_row = context.model() == Model::usm ? context.extensions().usm_copy : api().svm_copy;
  const Copy rows = joined(copy);
  for (std::size_t index = 0; index < rows.count; ++index) {
    const Copy row = rows.rows(index, 1);
    submit(copy_row, queue, non_blocking, pointer_to(row.to), pointer_to(row.from), row.bytes);
  }
}

void queue_buffer_copy(Handle queue, const Copy& copy, Spot to, Spot from) {
  const Copy rows = joined(copy);
  if (is_rectangle(rows, to, from)) {
    queue_rectangle(queue, rows, to, from);
    return;
  }
  for (std::size_t index = 0; index < rows.count; ++index) {
    queue_row(queue, rows.rows(index, 1), {to.buffer, to.offset + (index * rows.to_pitch)},
              {from.buffer, from.offset + (index * rows.from_pitch)});
  }
}

}  // namespace plimsoll::detail::ocl
