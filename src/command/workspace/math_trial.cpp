#include "command/workspace/math_trial.hpp"

#include <algorithm>

#include "library/math/normal_form.hpp"
#include "library/math/numbers.hpp"

namespace plimsoll::detail {
namespace {

/// The slot of `a` that a slot of a sparse `b` repeats, or the slot itself.
std::size_t original_slot(const math::Description& description, std::size_t slot) {
  constexpr auto first = static_cast<std::size_t>(Slot::b_offsets);
  const bool is_of_b = slot >= first && slot <= static_cast<std::size_t>(Slot::b_values);
  return description.b.is_sparse && is_of_b ? slot - first : slot;
}

bool is_factorisation(math::Kind kind) { return kind == math::Kind::lu || kind == math::Kind::cholesky; }

Slot result_slot(const math::Description& description, const Signature& signature) {
  if (is_factorisation(description.kind)) return Slot::a_values;
  for (const Slot slot : {Slot::c_values, Slot::y, Slot::result, Slot::b_values}) {
    if (signature[slot].role > Parameter::Role::read) return slot;
  }
  return Slot::x;
}

}  // namespace

TrialLayout::TrialLayout(const math::Description& description, std::int64_t nonzeros,
                         const math::Needs& needs)
    : signature{signature_of(description, Stage::run, nonzeros)} {
  WorkspaceLayout carver;
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const std::size_t original = original_slot(description, slot);
    offsets[slot] = original != slot ? offsets[original]
                                     : carver.add(signature.parameters[slot].bytes, workspace_alignment);
  }
  scratch = {carver.add(needs.scratch_bytes, needs.alignment), needs.scratch_bytes};
  state = {carver.add(needs.state_bytes, needs.alignment), needs.state_bytes};
  bytes = carver.bytes();
}

MathTrial::MathTrial(const Stream& stream, const math::Description& description, const TrialLayout& layout,
                     const HostArrays& contents)
    : stream_{stream},
      description_{description},
      layout_{layout},
      block_{stream.device(), layout.bytes, stream, {.label = "operands and workspace"}},
      start_{block_.data()},
      workspace_{math::Memory{start_ + layout.scratch.address, layout.scratch.bytes},
                 math::Memory{start_ + layout.state.address, layout.state.bytes}} {
  const auto operands = operands_of(arguments_);
  for (std::size_t index = 0; index < slot_count; ++index) {
    const auto slot = static_cast<Slot>(index);
    if (layout_.signature[slot].bytes == 0) continue;
    *operands[index] = place_of(slot);
    if (original_slot(description, index) == index) fill(slot, contents[index]);
  }
  stream_.synchronize();
}

void* MathTrial::place_of(Slot slot) const {
  return start_ + layout_.offsets[static_cast<std::size_t>(slot)];
}

math::Scalar MathTrial::scalar_in(Slot slot, bool is_before) const {
  const Element element = layout_.signature[slot].element;
  return element == Element::unknown ? side_of(description_, is_before).scalar
                                     : static_cast<math::Scalar>(element);
}

void MathTrial::fill(Slot slot, const std::vector<std::byte>& contents) const {
  const Parameter& parameter = layout_.signature[slot];
  if (!contents.empty()) {
    stream_.copy(place_of(slot), contents.data(), contents.size());
  } else if (parameter.element != Element::int32 && parameter.element != Element::int64) {
    const bool is_input =
        parameter.role == Parameter::Role::read || parameter.role == Parameter::Role::update;
    with_type(scalar_in(slot, true), [&]<class T>(T) {
      stream_.fill(static_cast<T*>(place_of(slot)), number_from<T>(is_input ? 1 : 0),
                   parameter.bytes / sizeof(T));
    });
  }
}

void MathTrial::check_factorisation() const {
  std::int32_t pivot = 0;
  stream_.copy(&pivot, place_of(Slot::result), sizeof(pivot));
  stream_.synchronize();
  if (pivot == 0) return;
  fail(ErrorCode::singular, "{}: the matrix is {}: it breaks down at pivot {}", name_of(description_.kind),
       description_.kind == math::Kind::lu ? "singular" : "not positive definite", pivot);
}

std::complex<double> MathTrial::result_sum() const {
  constexpr std::size_t slab_count = std::size_t{1} << 20U;
  if (is_factorisation(description_.kind)) check_factorisation();
  const Slot slot = result_slot(description_, layout_.signature);
  const math::Scalar scalar = scalar_in(slot, false);
  // In place, the real rows of a transform end in padding.
  const bool is_padded =
      description_.kind == math::Kind::fft && description_.fft.in_place && !is_complex(scalar);
  const auto row_count =
      static_cast<std::size_t>(is_padded ? description_.fft.lengths[rank_of(description_.fft) - 1] : 1);
  const std::size_t row_pitch = is_padded ? ((row_count / 2) + 1) * 2 : 1;

  std::complex<long double> sum;
  with_type(scalar, [&]<class T>(T) {
    const std::size_t count = layout_.signature[slot].bytes / sizeof(T);
    std::vector<T> slab;
    for (std::size_t at = 0; at < count;) {
      slab.resize(std::min(slab_count, count - at));
      stream_.copy(slab.data(), static_cast<T*>(place_of(slot)) + at, slab.size() * sizeof(T));
      stream_.synchronize();
      for (const T& value : slab) {
        if (at++ % row_pitch >= row_count) continue;
        if constexpr (is_complex_number<T>) {
          sum += std::complex<long double>{value.re, value.im};
        } else {
          sum += value;
        }
      }
    }
  });
  return std::complex<double>{sum};
}

}  // namespace plimsoll::detail
