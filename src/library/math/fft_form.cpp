#include <algorithm>
#include <array>

#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

bool has_strides(const math::FftStrides& strides) {
  return strides.dimensions != decltype(strides.dimensions){};
}

/// `row` is the room of the last dimension.
void fill_strides(const math::Description& description, const FftSide& side, std::int64_t row,
                  math::FftStrides& strides) {
  const std::size_t rank = rank_of(description.fft);
  const bool is_given = has_strides(strides);
  std::int64_t next = 1;
  std::int64_t whole = 0;
  for (std::size_t i = rank; i-- != 0;) {
    std::int64_t& stride = strides.dimensions[i];
    if (!is_given) stride = next;
    if (stride < 1 || stride > most_elements) {
      refuse(description, "the stride of dimension {} must be from 1 to {}, not {}", i, most_elements,
             stride);
    }
    next = capped_product(stride, i + 1 == rank ? row : side.counts[i]);
    whole = std::max(whole, next);
  }
  std::fill(strides.dimensions.begin() + static_cast<std::ptrdiff_t>(rank), strides.dimensions.end(), 0);
  if (strides.batch < 0) refuse(description, "the batch stride is {}", strides.batch);
  if (strides.batch == 0 || description.fft.batch <= 1) strides.batch = whole;
}

/// Each dimension must step over all that have smaller strides.
void check_elements_are_apart(const math::Description& description, const FftSide& side,
                              std::string_view name) {
  std::array<std::pair<std::int64_t, std::int64_t>, 4> steps{{{side.strides.batch, description.fft.batch}}};
  for (std::size_t i = 0; i < 3; ++i) steps[i + 1] = {side.strides.dimensions[i], side.counts[i]};
  std::ranges::sort(steps);
  std::int64_t span = 1;
  for (const auto& [stride, count] : steps) {
    if (count <= 1) continue;
    if (stride < span) {
      refuse(description, "the {} overlaps itself: a stride of {} does not step over {} elements", name,
             stride, span);
    }
    span += (count - 1) * stride;
  }
}

void check_in_place(const math::Description& description) {
  const math::Fft& fft = description.fft;
  const bool is_forward = fft.direction == math::Direction::forward;
  const math::FftStrides& narrow = is_forward ? fft.input : fft.output;
  math::FftStrides expected = is_forward ? fft.output : fft.input;
  const std::size_t last = rank_of(fft) - 1;
  if (!is_complex(description.scalar)) {
    if (expected.dimensions[last] != 1)
      refuse(description, "in place, the last dimension must have a stride of 1");
    for (std::size_t i = 0; i < last; ++i) expected.dimensions[i] *= 2;
    expected.batch *= 2;
  }
  if (narrow.dimensions != expected.dimensions || narrow.batch != expected.batch) {
    refuse(description, "in place, the rows of input and output must begin at the same addresses");
  }
}

}  // namespace

std::int64_t span_of(const FftSide& side, std::int64_t batch) {
  if (batch == 0) return 0;
  std::int64_t span = span_of(batch, side.strides.batch);
  for (std::size_t i = 0; i < 3; ++i) span += capped_product(side.counts[i] - 1, side.strides.dimensions[i]);
  return span;
}

void normalise_fft(math::Description& description) {
  math::Fft& fft = description.fft;
  if (fft.direction > math::Direction::backward) refuse(description, "the direction has no such value");
  for (std::size_t i = 0; i < rank_of(fft); ++i) {
    if (fft.lengths[i] < 1 || fft.lengths[i] > most_elements) {
      refuse(description, "length {} must be from 1 to {}, not {}", i, most_elements, fft.lengths[i]);
    }
  }
  if (fft.batch < 0) refuse(description, "the batch is of {} transforms", fft.batch);

  const std::size_t last = rank_of(fft) - 1;
  const bool has_one_side = !has_strides(fft.output) && fft.output.batch == 0;
  if (fft.in_place && is_complex(description.scalar) && has_one_side) fft.output = fft.input;
  for (const bool is_input : {true, false}) {
    const FftSide side = side_of(description, is_input);
    const bool is_padded = fft.in_place && !is_complex(side.scalar);
    fill_strides(description, side, is_padded ? ((side.counts[last] / 2) + 1) * 2 : side.counts[last],
                 is_input ? fft.input : fft.output);
    const FftSide filled = side_of(description, is_input);
    const std::string_view name = is_input ? "input" : "output";
    if (span_of(filled, std::max<std::int64_t>(fft.batch, 1)) > most_elements) {
      refuse(description, "the {} spans more than {} elements", name, most_elements);
    }
    // Frames that overlap are fine where they are only read.
    const bool is_half_spectrum = filled.scalar != description.scalar;
    if (!is_input || fft.in_place || is_half_spectrum) check_elements_are_apart(description, filled, name);
  }
  if (fft.in_place) check_in_place(description);
}

}  // namespace plimsoll::detail
