#include <algorithm>
#include <limits>

#include "library/math/harness/problem.hpp"

namespace plimsoll::test {
namespace {

enum class Arrangement : std::uint8_t { packed, padded, interleaved, spread, shuffled };

std::size_t dimensions_of(const math::Fft& fft) { return 3 - std::ranges::count(fft.lengths, 0); }

bool is_real_side(const math::Description& d, bool is_input) {
  return !has_two_parts(d.scalar) && is_input == (d.fft.direction == math::Direction::forward);
}

/// Paddings are random, so the strides seldom divide each other.
math::FftStrides arrange(const math::Description& d, bool is_input, Arrangement how, Dice& dice) {
  if (how == Arrangement::packed) return {};
  const std::size_t rank = dimensions_of(d.fft);
  const bool has_whole_rows = d.fft.in_place && !has_two_parts(d.scalar);
  // From the fastest to the slowest. The batch is axis 3.
  std::vector<std::size_t> axes;
  for (std::size_t axis = rank; axis-- != 0;) axes.push_back(axis);
  const std::int64_t first_free = has_whole_rows ? 1 : 0;
  axes.insert(how == Arrangement::interleaved ? axes.begin() + first_free : axes.end(), 3);
  for (std::int64_t i = first_free; how == Arrangement::shuffled && i < std::ssize(axes); ++i) {
    std::swap(axes[i], axes[dice.between(first_free, i)]);
  }
  math::FftStrides strides;
  std::int64_t next = how == Arrangement::spread && !has_whole_rows ? dice.between(2, 3) : 1;
  for (const std::size_t axis : axes) {
    (axis == 3 ? strides.batch : strides.dimensions[axis]) = next;
    next *= axis == 3 ? std::max<std::int64_t>(d.fft.batch, 1) : counts_of(d, is_input)[axis];
    if (how != Arrangement::interleaved) next += dice.between(how == Arrangement::padded ? 1 : 0, 3);
  }
  return strides;
}

/// One side of a transform, within the image of its array.
struct Grid {
  Image& image;
  std::array<std::int64_t, 3> counts;
  math::FftStrides strides;
  /// The array is of reals, and this side of complex numbers.
  bool is_in_pairs;

  /// Visits each element with its place, and its number in a packed array of the whole lengths.
  void walk(std::int64_t item, const std::array<std::int64_t, 3>& whole,
            const std::function<void(std::int64_t place, std::int64_t number)>& visit) const {
    const auto& steps = strides.dimensions;
    for (std::int64_t i = 0; i < counts[0]; ++i) {
      for (std::int64_t j = 0; j < counts[1]; ++j) {
        for (std::int64_t k = 0; k < counts[2]; ++k) {
          visit((item * strides.batch) + (i * steps[0]) + (j * steps[1]) + (k * steps[2]),
                (((i * whole[1]) + j) * whole[2]) + k);
        }
      }
    }
  }
  void set(std::int64_t place, Number value) const {
    image.set(is_in_pairs ? 2 * place : place, value);
    if (is_in_pairs) image.set((2 * place) + 1, value.imag());
  }
  void expect(std::int64_t place, Number value, double slack) const {
    image.expect(is_in_pairs ? 2 * place : place, value, slack);
    if (is_in_pairs) image.expect((2 * place) + 1, value.imag(), slack);
  }
};

Grid grid_of(Problem& problem, bool is_input) {
  const math::Description& d = problem.description;
  const bool is_mixed = d.fft.in_place && !has_two_parts(d.scalar);
  const bool is_real = is_real_side(d, is_input);
  const Type type = is_real || is_mixed ? real_type_of(d.scalar) : complex_type_of(d.scalar);
  Grid grid{problem.image(is_input || d.fft.in_place ? Field::x : Field::y, type), counts_of(d, is_input),
            is_input ? d.fft.input : d.fft.output, is_mixed && !is_real};
  if (grid.strides.dimensions[0] != 0) return grid;
  std::int64_t next = 1;
  for (std::size_t axis = dimensions_of(d.fft); axis-- != 0;) {
    grid.strides.dimensions[axis] = next;
    const bool is_padded = is_mixed && is_real && axis + 1 == dimensions_of(d.fft);
    next *= is_padded ? 2 * ((grid.counts[axis] / 2) + 1) : grid.counts[axis];
  }
  if (grid.strides.batch == 0) grid.strides.batch = next;
  return grid;
}

void conjugate_all(std::vector<Number>& values) {
  for (Number& value : values) value = std::conj(value);
}

}  // namespace

std::array<std::int64_t, 3> counts_of(const math::Description& description, bool is_input) {
  std::array<std::int64_t, 3> counts = description.fft.lengths;
  std::int64_t& last = counts[dimensions_of(description.fft) - 1];
  if (!has_two_parts(description.scalar) && !is_real_side(description, is_input)) last = (last / 2) + 1;
  std::ranges::replace(counts, 0, 1);
  return counts;
}

Sketch fft_sketch(math::Scalar scalar, std::array<std::int64_t, 3> lengths, std::int64_t batch,
                  Choices& choices, Dice& dice) {
  Sketch sketch{.description = {math::Kind::fft, scalar}, .is_shifted = dice.one_in(2)};
  math::Description& d = sketch.description;
  math::Fft& fft = d.fft;
  fft = {lengths, batch, choices.pick<math::Direction>(2), choices.pick<bool>(2), dice.one_in(2) ? 1 : 0.375};
  const auto how = choices.pick<Arrangement>(5);
  const bool is_forward = fft.direction == math::Direction::forward;
  if (!fft.in_place) {
    fft.input = arrange(d, true, how, dice);
    fft.output = arrange(d, false, dice.one_in(3) ? static_cast<Arrangement>(dice.between(0, 4)) : how, dice);
    const bool may_overlap = how == Arrangement::packed && (is_forward || has_two_parts(scalar));
    if (may_overlap && dice.one_in(3)) fft.input.batch = (lengths[0] + 1) / 2;
    return sketch;
  }
  fft.input = fft.output = arrange(d, !is_forward, how, dice);
  if (has_two_parts(scalar)) return sketch;
  math::FftStrides& reals = is_forward ? fft.input : fft.output;
  reals.batch *= 2;
  for (std::size_t axis = 0; axis + 1 < dimensions_of(fft); ++axis) reals.dimensions[axis] *= 2;
  return sketch;
}

void pose_fft(Problem& problem, Dice& dice) {
  const math::Description& d = problem.description;
  const Grid input = grid_of(problem, true);
  const Grid output = grid_of(problem, false);
  const bool is_backward = d.fft.direction == math::Direction::backward;
  const bool is_to_reals = is_backward && !has_two_parts(d.scalar);
  const auto whole = is_to_reals ? output.counts : input.counts;
  const std::int64_t size = whole[0] * whole[1] * whole[2];
  const auto points = static_cast<double>(size);
  const double slack = 16 * (2 + std::log2(points)) * std::sqrt(points) * d.fft.scale;

  for (std::int64_t item = 0; item < d.fft.batch; ++item) {
    input.walk(item, whole, [&](std::int64_t place, std::int64_t) {
      input.set(place, dice.number(has_two_parts(d.scalar)));
      if (is_to_reals || d.fft.in_place) input.expect(place, 0, std::numeric_limits<double>::infinity());
    });
  }
  std::vector<Number> values(size);
  for (std::int64_t item = 0; item < d.fft.batch; ++item) {
    if (is_to_reals) {
      // A half spectrum has symmetries of its own, so it is made from the answer.
      for (Number& value : values) value = dice.real() * std::sqrt(points);
      std::vector<Number> spectrum = values;
      transform(spectrum, whole);
      input.walk(item, whole,
                 [&](std::int64_t place, std::int64_t i) { input.set(place, spectrum[i] / points); });
    } else {
      input.walk(item, whole,
                 [&](std::int64_t place, std::int64_t i) { values[i] = input.image.get(place); });
      if (is_backward) conjugate_all(values);
      transform(values, whole);
      if (is_backward) conjugate_all(values);
    }
    output.walk(item, whole, [&](std::int64_t place, std::int64_t i) {
      output.expect(place, values[i] * d.fft.scale, slack);
    });
  }
}

}  // namespace plimsoll::test
