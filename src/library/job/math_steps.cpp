// The steps of a job that are math operations.

#include <algorithm>

#include "library/job/core.hpp"
#include "library/math/binding.hpp"
#include "library/math/normal_form.hpp"

namespace plimsoll::detail::job {
namespace {

const std::optional<Slice>& operand_in(const Operands& operands, Slot slot) {
  return operands[static_cast<std::size_t>(slot)];
}

std::vector<std::size_t> arrays_in(const Operands& operands, std::initializer_list<Slot> slots) {
  std::vector<std::size_t> arrays;
  for (const Slot slot : slots) {
    if (const auto& operand = operand_in(operands, slot)) arrays.push_back(operand->array);
  }
  return arrays;
}

math::Operand typed_operand(Element element, Address address, std::size_t bytes) {
  const auto of = [&]<class T>(T) {
    return math::Operand{static_cast<T*>(pointer_to(address)), bytes / sizeof(T)};
  };
  switch (element) {
    case Element::float32: return of(float{});
    case Element::float64: return of(double{});
    case Element::complex64: return of(std::complex<float>{});
    case Element::complex128: return of(std::complex<double>{});
    case Element::int32: return of(std::int32_t{});
    case Element::int64: return of(std::int64_t{});
    case Element::unknown: break;
  }
  return of(std::byte{});
}

/// The nonzeros that the arrays of a sparse result have room for.
std::int64_t capacity_of(const math::Description& description, const Operands& operands) {
  const auto bytes = [&](Slot slot) { return operand_in(operands, slot).value_or(Slice{}).bytes; };
  return static_cast<std::int64_t>(std::min(bytes(Slot::c_columns) / bytes_of(description.c.index, 1),
                                            bytes(Slot::c_values) / bytes_of(description.scalar, 1)));
}

/// Equal for steps that can share their state.
std::vector<std::uint64_t> identity_of(const Stream& stream, const math::Description& d,
                                       const Operands& operands, const math::Options& options) {
  std::vector<std::uint64_t> key;
  const auto add = [&](auto... values) { key.insert(key.end(), {static_cast<std::uint64_t>(values)...}); };
  add(address_of(stream.native()), d.kind, d.scalar, d.side, options.limit_bytes, options.state_limit_bytes,
      options.checks, options.assumes_unchanged);
  for (const math::Matrix& m : {d.a, d.b, d.c}) {
    add(m.rows, m.columns, m.leading, m.layout, m.nonzeros, m.index, m.transpose, m.structure, m.triangle,
        m.is_by_columns, m.is_one_based);
  }
  for (const Slot slot : {Slot::a_offsets, Slot::a_columns, Slot::a_values}) {
    const Slice slice = operand_in(operands, slot).value_or(Slice{SIZE_MAX});
    add(slice.array, slice.offset);
  }
  return key;
}

}  // namespace

math::Arguments Core::arguments_of(const MathCall& call,
                                   const std::function<Address(const Slice&)>& place) const {
  math::Arguments arguments{.alpha = call.alpha, .beta = call.beta};
  const auto targets = operands_of(arguments);
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    if (const auto& slice = call.operands[slot]) {
      *targets[slot] = typed_operand(arrays_[slice->array].element, place(*slice), slice->bytes);
    }
  }
  return arguments;
}

JobStep Core::add(const Stream& stream, const math::Description& description, const JobArguments& arguments,
                  const math::Options& options) {
  require_open("add a step");
  const math::Description normal = normal_form(description);
  StepRecord step{.name = step_name(options.label.empty() ? name_of(normal.kind) : options.label),
                  .call = std::make_unique<MathCall>(MathCall{0, arguments.alpha, arguments.beta})};
  Operands& operands = step.call->operands;
  std::ranges::transform(operands_of(arguments), operands.begin(), [&](const AnyJobArray* array) {
    return *array ? std::optional{slice_of(*array)} : std::nullopt;
  });

  // The operation's own checks, on addresses that are invented far apart.
  const Signature signature = signature_of(normal);
  const auto invented = [&](const Slice& slice) {
    const auto slot = std::ranges::find_if(operands, [&](auto& o) { return o && o->array == slice.array; }) -
                      operands.begin();
    return (static_cast<Address>(slot + 1) << 52U) + slice.offset;
  };
  (void)Binding{normal, signature, arguments_of(*step.call, invented), stream};

  using enum Parameter::Role;
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const auto& operand = operands[slot];
    if (!operand) continue;
    const Parameter::Role role = signature.parameters[slot].role;
    const bool is_read = role == read || (role == update && !has_stages(normal.kind)) ||
                         (role == blend && arguments.beta.value_or(0) != 0.0);
    if (is_read) step.reads.push_back(*operand);
    if (role != read) step.writes.push_back(*operand);
  }
  check(stream, step);

  const std::size_t index = step.call->routine = routine_for(stream, description, operands, options);
  const std::optional<Slice> columns = operand_in(operands, Slot::c_columns);
  step.call->capacity = capacity_of(normal, operands);
  const std::vector<std::size_t> pattern = arrays_in(operands, {Slot::c_offsets, Slot::c_columns});
  const JobStep handle = append(stream, std::move(step));
  for (const std::size_t array : pattern) arrays_[array].holds_result = true;
  routines_[index].steps.push_back(static_cast<Moment>(steps_.size()));
  if (columns) arrays_[columns->array].results[columns->offset] = index;
  return handle;
}

std::size_t Core::routine_for(const Stream& stream, const math::Description& description,
                              const Operands& operands, const math::Options& options) {
  using enum Slot;
  RoutineRecord record{
      Routine{description, options},
      arrays_in(operands, {a_offsets, a_columns, b_offsets, b_columns, pivots, c_offsets, c_columns}),
      has_stages(description.kind) ? arrays_in(operands, {a_values, b_values})
                                   : arrays_in(operands, {a_values})};
  // The pattern of this result comes from the values.
  if (description.kind == math::Kind::dense_to_sparse)
    record.patterns.insert(record.patterns.end(), record.values.begin(), record.values.end());
  std::ranges::transform(std::array{a_columns, b_columns}, record.sources.begin(), [&](Slot slot) {
    std::optional<std::size_t> source;
    if (const auto& columns = operand_in(operands, slot)) {
      const auto& results = arrays_[columns->array].results;
      if (const auto found = results.find(columns->offset); found != results.end()) source = found->second;
    }
    return source;
  });

  // Steps on different streams keep apart, as shared state would put them in a row.
  if (description.a.is_sparse && !record.routine.has_sparse_result() && !options.use_once) {
    std::vector<std::uint64_t> key = identity_of(stream, description, operands, options);
    key.push_back(record.sources[0].value_or(SIZE_MAX));
    const auto [known, is_new] =
        shared_routines_.try_emplace({std::move(key), std::string{options.algorithm}}, routines_.size());
    if (!is_new) return known->second;
  }
  routines_.push_back(std::move(record));
  return routines_.size() - 1;
}

bool Core::may_change_unseen(const RoutineRecord& record, std::size_t array) const noexcept {
  return arrays_[array].role == Role::external && !record.routine.assumes_unchanged();
}

void Core::set_up_routines() {
  std::vector<bool> is_steady;
  is_steady.reserve(arrays_.size());
  for (const ArrayRecord& array : arrays_)
    is_steady.push_back(array.outlasts_runs() && array.writer_count == 0);

  for (RoutineRecord& record : routines_) {
    const StepRecord& step = steps_[record.steps.front() - 1];
    // A result's pattern is as steady as those that it comes from, if it is kept and nothing else writes it.
    const auto own = arrays_in(step.call->operands, {Slot::c_offsets, Slot::c_columns});
    const bool is_pattern_steady = std::ranges::all_of(record.patterns, [&](std::size_t index) {
      const ArrayRecord& array = arrays_[index];
      const bool is_own =
          std::ranges::count(own, index) != 0 && array.outlasts_runs() && array.writer_count == 1;
      return (is_own || is_steady[index]) && !may_change_unseen(record, index);
    });
    for (const std::size_t index : own) is_steady[index] = is_pattern_steady;
    const bool are_values_steady = std::ranges::all_of(record.values, [&](std::size_t index) {
      return is_steady[index] && !may_change_unseen(record, index);
    });
    naming(step, [&] {
      record.routine.set_up(device_, is_pattern_steady, are_values_steady, record.steps.size() == 1);
    });
  }
}

void Core::run_math(Moment moment) {
  const StepRecord& step = steps_[moment - 1];
  const MathCall& call = *step.call;
  RoutineRecord& record = routines_[call.routine];
  const auto version_of = [&](const std::vector<std::size_t>& indices) {
    std::uint64_t sum = 0;
    for (const std::size_t index : indices)
      sum += arrays_[index].version + (may_change_unseen(record, index) ? run_count_ : 0);
    return sum;
  };
  const auto counted = [&](const std::optional<std::size_t>& source) {
    return source ? routines_[*source].routine.nonzeros() : std::nullopt;
  };
  const MatrixState now{moment == record.steps.front(), version_of(record.patterns),
                        version_of(record.values),      counted(record.sources[0]),
                        counted(record.sources[1]),     call.capacity};
  const math::Arguments arguments =
      arguments_of(call, [&](const Slice& slice) { return arrays_[slice.array].address + slice.offset; });
  const math::Workspace workspace{math::Memory{in_arena(step.scratch_offset), step.scratch_bytes},
                                  math::Memory{in_arena(record.state_offset), record.state_bytes}};

  const bool has_new_pattern = record.routine.run(stream_of(moment - 1), arguments, workspace, now);

  const auto is_at = [&](const Slice& write, Slot slot) { return operand_in(call.operands, slot) == write; };
  for (const Slice& write : step.writes) {
    const bool is_pattern = is_at(write, Slot::c_offsets) || is_at(write, Slot::c_columns);
    if (has_new_pattern || !is_pattern) ++arrays_[write.array].version;
  }
  record.routine.note_pattern(version_of(record.patterns));
}

std::int64_t Core::nonzeros(JobStep step) const {
  const StepRecord& record = steps_[index_of(step)];
  if (!record.call || !routines_[record.call->routine].routine.has_sparse_result()) {
    reject("{} has no sparse result", record.name);
  }
  const auto counted = routines_[record.call->routine].routine.nonzeros();
  if (!counted) reject("{} has not run", record.name);
  return *counted;
}

}  // namespace plimsoll::detail::job
