#include "library/math/binding.hpp"

#include <plimsoll/size.hpp>

#include "library/device/access.hpp"
#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

struct ElementFacts {
  std::string_view name;
  /// CUDA's libraries load a complex number in one piece.
  std::size_t alignment;
};

const ElementFacts& facts_of(Element element) {
  static constexpr std::array<ElementFacts, 7> facts{{{"float", 4},
                                                      {"double", 8},
                                                      {"complex<float>", 8},
                                                      {"complex<double>", 16},
                                                      {"32-bit integers", 4},
                                                      {"64-bit integers", 8},
                                                      {"", 1}}};
  return facts[static_cast<std::size_t>(element)];
}

bool is_written(const Parameter& parameter) { return parameter.role > Parameter::Role::read; }

/// The slots of the right-hand side and of the result of a sparse solve.
std::pair<Slot, Slot> sides_of_solve(math::Kind kind) {
  return kind == math::Kind::sptrsv ? std::pair{Slot::x, Slot::y} : std::pair{Slot::b_values, Slot::c_values};
}

}  // namespace

Binding::Binding(const math::Description& description, const Signature& signature,
                 const math::Arguments& arguments, const Stream& stream)
    : description_{description}, signature_{signature}, stream_{stream} {
  call_.stream = stream.native();
  call_.alpha = coefficient("alpha", signature.has_alpha, arguments.alpha, 1);
  call_.beta =
      coefficient("beta", signature.has_beta, arguments.beta, description.kind == math::Kind::spadd ? 1 : 0);
  call_.a.base = base_of(description.a);
  call_.b.base = base_of(description.b);
  call_.c.base = base_of(description.c);
  const auto operands = operands_of(arguments);
  if (const auto [input, output] = sides_of_solve(description.kind); may_be_in_place(input, output)) {
    const RawBuffer* buffer = OperandAccess::plain(*operands[static_cast<std::size_t>(input)]).buffer;
    if (buffer == OperandAccess::plain(*operands[static_cast<std::size_t>(output)]).buffer)
      in_place_ = buffer;
  }
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const OperandAccess::Plain operand = OperandAccess::plain(*operands[slot]);
    const Parameter& parameter = signature.parameters[slot];
    if (operand.buffer != nullptr) check_buffer_aliases({operands.data(), slot + 1});
    if (operand.pointer != nullptr || operand.buffer != nullptr) {
      bind(static_cast<Slot>(slot), operand);
    } else if (parameter.bytes != 0 && !parameter.is_optional) {
      refuse(description_, "{} is missing", name_of(static_cast<Slot>(slot)));
    }
  }
  check_aliases();
}

std::complex<double> Binding::coefficient(std::string_view name, bool is_taken,
                                          const std::optional<std::complex<double>>& given,
                                          double otherwise) const {
  if (!given) return otherwise;
  if (!is_taken) refuse(description_, "it takes no {}", name);
  if (signature_.is_real && given->imag() != 0) {
    refuse(description_, "{} must be real, and has an imaginary part of {}", name, given->imag());
  }
  return *given;
}

bool Binding::may_be_in_place(Slot input, Slot output) const noexcept {
  const math::Description& d = description_;
  const bool lie_alike = (d.b.rows <= 1 || row_step(d.b) == row_step(d.c)) &&
                         (d.b.columns <= 1 || column_step(d.b) == column_step(d.c));
  return (d.kind == math::Kind::sptrsv || (d.kind == math::Kind::sptrsm && lie_alike)) &&
         std::pair{input, output} == sides_of_solve(d.kind);
}

void Binding::bind(Slot slot, const OperandAccess::Plain& operand) {
  const Parameter& parameter = signature_[slot];

  const std::string_view name = name_of(slot);
  if (parameter.role == Parameter::Role::none) refuse(description_, "it takes no {}", name);
  const bool are_typed = operand.element != Element::unknown && parameter.element != Element::unknown;
  if (are_typed && operand.element != parameter.element) {
    refuse(description_, "{} is an array of {}, and must be one of {}", name, facts_of(operand.element).name,
           facts_of(parameter.element).name);
  }
  if (operand.bytes < parameter.bytes) {
    refuse(description_, "{} has {} bytes, and needs {}", name, operand.bytes, parameter.bytes);
  }
  if (operand.is_const && is_written(parameter)) refuse(description_, "{} is const, and is written", name);
  if (parameter.bytes == 0) return;

  if (operand.buffer == nullptr) {
    // cuFFT reads reals in pairs. The rule holds everywhere, so that programs carry over.
    const Element element = description_.kind != math::Kind::fft
                                ? parameter.element
                                : static_cast<Element>(complex_of(description_.scalar));
    const std::size_t alignment = facts_of(element).alignment;
    if ((address_of(operand.pointer) & (alignment - 1)) != 0) {
      refuse(description_, "{} at {} is not aligned to {} bytes", name, operand.pointer, alignment);
    }
    Access::core(stream_).sleepers().refuse_if_asleep({address_of(operand.pointer), 1});
    point(slot, operand.pointer);
    return;
  }
  if (operand.buffer == in_place_) {
    // The result comes later, and one view serves both.
    if (!is_written(parameter)) return;
    open(slot, *in_place_, Intent::read_write);
    const Slot input = sides_of_solve(description_.kind).first;
    point(input, pointer_to(identity(slot).address));
    versions_[static_cast<std::size_t>(input)] = identity(slot).version;
    return;
  }
  const bool is_unread = parameter.role == Parameter::Role::write ||
                         (parameter.role == Parameter::Role::blend && call_.beta == 0.0);
  if (is_unread && !parameter.has_gaps && operand.bytes == parameter.bytes) {
    outputs_.emplace_back(slot, operand.buffer);
  } else {
    open(slot, *operand.buffer, is_written(parameter) ? Intent::read_write : Intent::read);
  }
}

// Its views would conflict too, but that error could not name the operands.
void Binding::check_buffer_aliases(std::span<const math::Operand* const> operands) const {
  const std::size_t last = operands.size() - 1;
  const RawBuffer* buffer = OperandAccess::plain(*operands[last]).buffer;
  for (std::size_t slot = 0; slot < last; ++slot) {
    if (OperandAccess::plain(*operands[slot]).buffer != buffer ||
        may_be_in_place(static_cast<Slot>(slot), static_cast<Slot>(last))) {
      continue;
    }
    const Parameter& first = signature_.parameters[slot];
    const Parameter& second = signature_.parameters[last];
    if (first.bytes == 0 || second.bytes == 0 || (!is_written(first) && !is_written(second))) continue;
    refuse(description_, "{} and {} are the same buffer, and {} is written", name_of(static_cast<Slot>(slot)),
           name_of(static_cast<Slot>(last)), name_of(static_cast<Slot>(is_written(second) ? last : slot)));
  }
}

// Blocks of one matrix may interleave, so only arrays without gaps can be said to overlap.
void Binding::check_aliases() const {
  for (std::size_t out = 0; out < slot_count; ++out) {
    const Parameter& output = signature_.parameters[out];
    if (!is_written(output) || addresses_[out] == 0) continue;
    for (std::size_t in = 0; in < slot_count; ++in) {
      if (addresses_[in] == 0 || in == out) continue;
      const Parameter& input = signature_.parameters[in];
      const bool is_same = addresses_[in] == addresses_[out];
      if (is_same && description_.kind == math::Kind::axpy && description_.x_stride == description_.y_stride)
        return;
      if (is_same && may_be_in_place(static_cast<Slot>(in), static_cast<Slot>(out))) continue;
      const bool overlap = !input.has_gaps && !output.has_gaps &&
                           addresses_[in] < addresses_[out] + output.bytes &&
                           addresses_[out] < addresses_[in] + input.bytes;
      if (is_same || overlap) {
        refuse(description_, "{} is written, and overlaps {}", name_of(static_cast<Slot>(out)),
               name_of(static_cast<Slot>(in)));
      }
    }
  }
}

void Binding::check_memory(std::string_view part, const math::Memory& memory, std::size_t bytes,
                           std::string_view algorithm) const {
  if (bytes == 0) return;
  const Address start = address_of(memory.pointer);
  if (start == 0 || memory.bytes < bytes) {
    refuse(description_, "the {} has {} bytes, and the algorithm {} needs {} ({})", part,
           start == 0 ? 0 : memory.bytes, algorithm, bytes, format_size(bytes));
  }
  Access::core(stream_).sleepers().refuse_if_asleep({start, bytes});
  if (start % workspace_alignment != 0) {
    refuse(description_, "the {} at {} is not aligned to {} bytes", part, memory.pointer,
           workspace_alignment);
  }
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const Address operand = addresses_[slot];
    if (operand == 0) continue;
    const Parameter& parameter = signature_.parameters[slot];
    const std::size_t certain_bytes = parameter.has_gaps ? 1 : parameter.bytes;
    if (operand < start + bytes && start < operand + certain_bytes) {
      refuse(description_, "the {} overlaps {}", part, name_of(static_cast<Slot>(slot)));
    }
  }
}

bool Binding::has_foreign_memory(const AllocationMap& allocations) const {
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    if (addresses_[slot] != 0 && versions_[slot] == 0 && !allocations.find(addresses_[slot])) return true;
  }
  return false;
}

void Binding::open_outputs() {
  for (const auto& [slot, buffer] : outputs_) open(slot, *buffer, Intent::write);
}

void Binding::open(Slot slot, const RawBuffer& buffer, Intent intent) {
  point(slot, views_.emplace_back(buffer.open(&stream_, intent, {}, {})).block().pointer);
  versions_[static_cast<std::size_t>(slot)] = buffer.version();
}

void Binding::point(Slot slot, const void* pointer) noexcept {
  const std::array<void**, slot_count> places{
      &call_.a.row_offsets, &call_.a.columns, &call_.a.values, &call_.b.row_offsets,
      &call_.b.columns,     &call_.b.values,  &call_.x,        &call_.c.row_offsets,
      &call_.c.columns,     &call_.c.values,  &call_.y,        &call_.pivots,
      &call_.result};
  const auto index = static_cast<std::size_t>(slot);
  addresses_[index] = address_of(pointer);
  *places[index] = pointer_to(addresses_[index]);
  if (description_.kind == math::Kind::fft && description_.fft.in_place) call_.y = call_.x;
}

}  // namespace plimsoll::detail
