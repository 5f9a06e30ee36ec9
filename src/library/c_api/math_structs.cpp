#include "library/c_api/math_structs.hpp"

#include "library/c_api/boundary.hpp"
#include "library/math/binding.hpp"

namespace plimsoll::c_api {
namespace {

template <class T>
std::optional<T> value_if_given(int is_given, T value, const char* name) {
  if (is_given != 0) return value;
  if (value != T{}) {
    detail::fail(ErrorCode::invalid_argument, "{} has a value but is_given is 0: use PLIMSOLL_GIVEN", name);
  }
  return std::nullopt;
}

template <class Optional>
auto optional_from(const Optional& theirs, const char* name) {
  return value_if_given(theirs.is_given, theirs.value, name);
}

auto optional_from(const plimsoll_optional_number& theirs, const char* name) {
  return value_if_given(theirs.is_given, std::complex{theirs.value, theirs.imaginary}, name);
}

math::Scalar scalar_from(plimsoll_scalar theirs) {
  if (theirs < PLIMSOLL_FLOAT32 || theirs > PLIMSOLL_COMPLEX128) {
    detail::fail(ErrorCode::invalid_argument, "the scalar is {}: set it to one such as PLIMSOLL_FLOAT64",
                 static_cast<int>(theirs));
  }
  return static_cast<math::Scalar>(theirs - PLIMSOLL_FLOAT32);
}

math::Matrix matrix_from(const plimsoll_matrix& theirs) {
  return {theirs.rows,
          theirs.columns,
          theirs.leading,
          enumerator(theirs.layout, math::Layout::row_major, "layout"),
          enumerator(theirs.storage, PLIMSOLL_CSR, "storage") == PLIMSOLL_CSR,
          theirs.nonzeros,
          enumerator(theirs.index, math::Index::int64, "index type"),
          enumerator(theirs.transpose, math::Transpose::adjoint, "transposition"),
          enumerator(theirs.structure, math::Structure::unit_triangular, "structure"),
          enumerator(theirs.triangle, math::Triangle::upper, "triangle")};
}

math::Fft fft_from(const plimsoll_transform& theirs) {
  const std::complex<double> scale = optional_from(theirs.scale, "the scale").value_or(1);
  if (scale.imag() != 0) detail::fail(ErrorCode::invalid_argument, "the scale of a transform must be real");
  return {std::to_array(theirs.lengths),
          optional_from(theirs.batch, "the batch").value_or(1),
          enumerator(theirs.direction, math::Direction::backward, "direction"),
          theirs.in_place != 0,
          scale.real(),
          {std::to_array(theirs.input.dimensions), theirs.input.batch},
          {std::to_array(theirs.output.dimensions), theirs.output.batch}};
}

math::Operand operand_from(const plimsoll_operand& theirs) {
  if (theirs.buffer == nullptr) {
    return detail::OperandAccess::untyped(theirs.pointer, nullptr,
                                          theirs.bytes != 0 ? theirs.bytes : SIZE_MAX);
  }
  if (theirs.pointer != nullptr) {
    detail::fail(ErrorCode::invalid_argument, "an operand has both a pointer and a buffer");
  }
  return detail::OperandAccess::untyped(nullptr, &theirs.buffer->value, theirs.buffer->value.size());
}

math::MatrixOperand operand_from(const plimsoll_matrix_operand& theirs) {
  return {operand_from(theirs.row_offsets), operand_from(theirs.columns), operand_from(theirs.values)};
}

std::optional<math::Memory> memory_from(void* pointer, std::size_t bytes) {
  if (pointer == nullptr && bytes == 0) return std::nullopt;
  return math::Memory{pointer, bytes};
}

}  // namespace

math::Description description_from(const plimsoll_description* given) {
  const auto theirs = read_struct(&required(given, "description"));
  math::Description ours{enumerator(theirs.kind, math::Kind::fft, "operation"),
                         scalar_from(theirs.scalar),
                         matrix_from(theirs.a),
                         matrix_from(theirs.b),
                         matrix_from(theirs.c),
                         theirs.size,
                         theirs.x_stride != 0 ? theirs.x_stride : 1,
                         theirs.y_stride != 0 ? theirs.y_stride : 1,
                         enumerator(theirs.side, math::Side::right, "side"),
                         theirs.conjugates_x != 0,
                         {},
                         fft_from(theirs.fft)};
  for (std::size_t index = 0; index < theirs.batch_count; ++index) {
    const plimsoll_batch_item& item = (&required(theirs.batch, "batch"))[index];
    ours.batch.push_back({matrix_from(item.a), optional_from(item.a_offset, "a_offset"),
                          optional_from(item.x_offset, "x_offset"),
                          optional_from(item.y_offset, "y_offset")});
  }
  return ours;
}

math::Options options_from(const plimsoll_operation_options* given) {
  constexpr std::array checks{math::Checks::in_stream, math::Checks::none, math::Checks::at_once};
  const auto theirs = read_struct(given);
  return {optional_from(theirs.limit_bytes, "limit_bytes").value_or(SIZE_MAX),
          optional_from(theirs.state_limit_bytes, "state_limit_bytes").value_or(SIZE_MAX),
          theirs.use_once != 0,
          theirs.algorithm != nullptr ? theirs.algorithm : "",
          checks[enumerator(theirs.checks, PLIMSOLL_CHECK_AT_ONCE, "level of checks")],
          theirs.label != nullptr ? theirs.label : "",
          theirs.reuses_columns != 0,
          theirs.assumes_unchanged != 0};
}

math::Arguments arguments_from(const plimsoll_arguments* given) {
  const auto theirs = read_struct(&required(given, "arguments"));
  return {.alpha = optional_from(theirs.alpha, "alpha"),
          .a = operand_from(theirs.a),
          .b = operand_from(theirs.b),
          .x = operand_from(theirs.x),
          .beta = optional_from(theirs.beta, "beta"),
          .c = operand_from(theirs.c),
          .y = operand_from(theirs.y),
          .pivots = operand_from(theirs.pivots),
          .result = operand_from(theirs.result)};
}

math::Workspace workspace_from(const plimsoll_workspace* given) {
  const auto theirs = read_struct(given);
  return {memory_from(theirs.scratch, theirs.scratch_bytes), memory_from(theirs.state, theirs.state_bytes)};
}

}  // namespace plimsoll::c_api
