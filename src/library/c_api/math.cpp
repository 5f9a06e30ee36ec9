#include <plimsoll/math.h>

#include <plimsoll/math/operation.hpp>
#include <plimsoll/math/vendor.hpp>

#include "library/c_api/boundary.hpp"
#include "library/device/access.hpp"
#include "library/diagnostics/labels.hpp"
#include "library/math/binding.hpp"

using namespace plimsoll::c_api;

// NOLINTNEXTLINE(readability-identifier-naming)
struct plimsoll_operation {
  struct Parts {
    plimsoll::Stream default_stream;
    plimsoll::math::Operation operation;
  } value;
};

namespace {

namespace math = plimsoll::math;

template <class T>
std::optional<T> value_if_given(int is_given, T value, const char* name) {
  if (is_given != 0) return value;
  if (value != T{}) {
    plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument,
                           "{} has a value but is_given is 0: use PLIMSOLL_GIVEN", name);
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
    plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument,
                           "the scalar is {}: set it to one such as PLIMSOLL_FLOAT64",
                           static_cast<int>(theirs));
  }
  return static_cast<math::Scalar>(theirs - PLIMSOLL_FLOAT32);
}

math::Matrix matrix_from(const plimsoll_matrix& theirs) {
  const unsigned format = theirs.storage & ~unsigned{PLIMSOLL_ONE_BASED | PLIMSOLL_UNSORTED};
  const plimsoll_storage storage = enumerator(format, PLIMSOLL_CSC, "storage");
  return {theirs.rows,
          theirs.columns,
          theirs.leading,
          enumerator(theirs.layout, math::Layout::row_major, "layout"),
          storage != PLIMSOLL_DENSE,
          theirs.nonzeros,
          enumerator(theirs.index, math::Index::int64, "index type"),
          enumerator(theirs.transpose, math::Transpose::adjoint, "transposition"),
          enumerator(theirs.structure, math::Structure::unit_triangular, "structure"),
          enumerator(theirs.triangle, math::Triangle::upper, "triangle"),
          storage == PLIMSOLL_CSC,
          (theirs.storage & PLIMSOLL_ONE_BASED) != 0,
          (theirs.storage & PLIMSOLL_UNSORTED) != 0};
}

math::Fft fft_from(const plimsoll_transform& theirs) {
  const std::complex<double> scale = optional_from(theirs.scale, "the scale").value_or(1);
  if (scale.imag() != 0)
    plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument, "the scale of a transform must be real");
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
    return plimsoll::detail::OperandAccess::untyped(theirs.pointer, nullptr,
                                                    theirs.bytes != 0 ? theirs.bytes : SIZE_MAX);
  }
  if (theirs.pointer != nullptr) {
    plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument,
                           "an operand has both a pointer and a buffer");
  }
  return plimsoll::detail::OperandAccess::untyped(nullptr, &theirs.buffer->value,
                                                  theirs.buffer->value.size());
}

math::MatrixOperand operand_from(const plimsoll_matrix_operand& theirs) {
  return {operand_from(theirs.row_offsets), operand_from(theirs.columns), operand_from(theirs.values)};
}

std::optional<math::Memory> memory_from(void* pointer, std::size_t bytes) {
  if (pointer == nullptr && bytes == 0) return std::nullopt;
  return math::Memory{pointer, bytes};
}

// These convert the structs of math.h to those of C++. Only options and a workspace may be null.

math::Description description_from(const plimsoll_description* given) {
  const auto theirs = read_struct(&required(given, "description"));
  math::Description ours{enumerator(theirs.kind, plimsoll::detail::last_kind, "operation"),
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

template <class Handle>
auto& operation_in(Handle* handle) {
  return required(handle, "operation").value.operation;
}

const plimsoll::Stream& stream_for(const plimsoll_operation* operation, const plimsoll_stream* stream) {
  return stream != nullptr ? stream->value : required(operation, "operation").value.default_stream;
}

plimsoll::Stream stream_for(const plimsoll_device* device, const plimsoll_stream* stream) {
  const plimsoll::Device& owner = device_of(device);
  if (stream == nullptr) return owner.default_stream();
  // It refuses a stream of another device.
  (void)plimsoll::detail::Access::ref(stream->value, plimsoll::detail::Access::core(owner));
  return stream->value;
}

void write_needs(const math::Needs& ours, plimsoll_needs* theirs) {
  const char* lasting_name =
      plimsoll::detail::label_text(plimsoll::detail::intern_label(ours.algorithm)).data();
  write_struct<plimsoll_needs>(
      {0, lasting_name, ours.scratch_bytes, ours.state_bytes, ours.alignment, ours.vendor_bytes},
      required(theirs, "needs"));
}

}  // namespace

const char* plimsoll_operation_kind_name(plimsoll_operation_kind kind) {
  return static_cast<unsigned>(kind) <= static_cast<unsigned>(plimsoll::detail::last_kind)
             ? name_of(static_cast<math::Kind>(kind)).data()
             : nullptr;
}

plimsoll_status plimsoll_operation_create(const plimsoll_device* device,
                                          const plimsoll_description* description,
                                          const plimsoll_operation_options* options,
                                          plimsoll_operation** operation) {
  return create(operation, "operation", [&] {
    const plimsoll::Device& owner = device_of(device);
    return plimsoll_operation::Parts{owner.default_stream(),
                                     {owner, description_from(description), options_from(options)}};
  });
}

void plimsoll_operation_destroy(plimsoll_operation* operation) { delete operation; }

plimsoll_status plimsoll_operation_get_needs(const plimsoll_operation* operation, plimsoll_needs* needs) {
  return guarded([&] { write_needs(operation_in(operation).needs(), needs); });
}

plimsoll_status plimsoll_operation_get_algorithm_count(const plimsoll_operation* operation, size_t* count) {
  return guarded([&] { required(count, "count") = operation_in(operation).algorithms().size(); });
}

plimsoll_status plimsoll_operation_get_algorithm(const plimsoll_operation* operation, size_t index,
                                                 plimsoll_needs* needs) {
  return guarded([&] {
    const std::vector<math::Needs> all = operation_in(operation).algorithms();
    if (index >= all.size()) {
      plimsoll::detail::fail(plimsoll::ErrorCode::invalid_argument,
                             "there is no algorithm {}: the operation has {}", index, all.size());
    }
    write_needs(all[index], needs);
  });
}

plimsoll_status plimsoll_operation_choose(plimsoll_operation* operation,
                                          const plimsoll_operation_options* options) {
  return guarded([&] { operation_in(operation).choose(options_from(options)); });
}

plimsoll_status plimsoll_operation_run(plimsoll_operation* operation, const plimsoll_stream* stream,
                                       const plimsoll_arguments* arguments,
                                       const plimsoll_workspace* workspace) {
  return guarded([&] {
    operation_in(operation).run(stream_for(operation, stream), arguments_from(arguments),
                                workspace_from(workspace));
  });
}

plimsoll_status plimsoll_operation_get_most_nonzeros(const plimsoll_operation* operation, int64_t* nonzeros) {
  return guarded([&] { required(nonzeros, "nonzeros") = operation_in(operation).most_nonzeros(); });
}

plimsoll_status plimsoll_operation_inspect(plimsoll_operation* operation, const plimsoll_stream* stream,
                                           const plimsoll_arguments* arguments) {
  return guarded(
      [&] { operation_in(operation).inspect(stream_for(operation, stream), arguments_from(arguments)); });
}

plimsoll_status plimsoll_operation_count(plimsoll_operation* operation, const plimsoll_stream* stream,
                                         const plimsoll_arguments* arguments,
                                         const plimsoll_workspace* workspace, int64_t* nonzeros) {
  return guarded([&] {
    int64_t& result = required(nonzeros, "nonzeros");
    result = operation_in(operation).count(stream_for(operation, stream), arguments_from(arguments),
                                           workspace_from(workspace));
  });
}

plimsoll_status plimsoll_operation_get_state_bytes(const plimsoll_operation* operation, size_t* bytes) {
  return guarded([&] { required(bytes, "bytes") = operation_in(operation).state_bytes(); });
}

plimsoll_status plimsoll_operation_values_changed(plimsoll_operation* operation) {
  return guarded([&] { operation_in(operation).values_changed(); });
}

plimsoll_status plimsoll_operation_drop_state(plimsoll_operation* operation) {
  return guarded([&] { operation_in(operation).drop_state(); });
}

plimsoll_status plimsoll_warm_up(const plimsoll_device* device, const plimsoll_stream* stream,
                                 const plimsoll_description* const* like, size_t count) {
  return guarded([&] {
    std::vector<math::Description> descriptions(count);
    for (std::size_t index = 0; index < count; ++index) {
      descriptions[index] = description_from((&required(like, "like"))[index]);
    }
    math::warm_up(stream_for(device, stream), descriptions);
  });
}

plimsoll_status plimsoll_release_handles(const plimsoll_device* device) {
  return guarded([&] { math::release_handles(device_of(device)); });
}

plimsoll_status plimsoll_keep_headroom(const plimsoll_device* device, const plimsoll_stream* stream,
                                       const char* name, plimsoll_task call, void* user_data,
                                       plimsoll_headroom* headroom, plimsoll_hold** hold) {
  return create(hold, "hold", [&] {
    auto* run = &required(call, "call");
    // A bad struct is refused before the call has had its effects.
    if (headroom != nullptr) (void)shared_bytes(*headroom);
    const math::Headroom kept =
        math::keep_headroom(stream_for(device, stream), &required(name, "name"), [&] { run(user_data); });
    if (headroom != nullptr)
      write_struct<plimsoll_headroom>({0, kept.peak_bytes, kept.kept_bytes}, *headroom);
    return kept.charge;
  });
}
