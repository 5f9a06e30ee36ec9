#include "library/math/data_checks.hpp"

#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

bool divides_by_diagonal(const math::Description& description) {
  using enum math::Kind;
  const math::Kind kind = description.kind;
  return !is_unit(description.a) && (kind == trsv || kind == trsm || kind == lu_solve ||
                                     kind == cholesky_solve || kind == sptrsv || kind == sptrsm);
}

bool looks_at_values(const math::Description& description) {
  return divides_by_diagonal(description) || description.kind == math::Kind::dense_to_sparse;
}

OutputWords output_of(const math::Description& d, const Call& call) {
  using enum math::Kind;
  const auto words = static_cast<std::int64_t>(bytes_of(d.scalar) / sizeof(std::uint32_t));
  const auto lines = [&](void* first, std::int64_t count, std::int64_t length, std::int64_t step) {
    return OutputWords{static_cast<std::uint32_t*>(first), count, length * words, step * words};
  };
  const auto matrix = [&](void* first, const math::Matrix& m) {
    return is_row_major(m) ? lines(first, m.rows, m.columns, m.leading)
                           : lines(first, m.columns, m.rows, m.leading);
  };
  switch (d.kind) {
    case trsv: return lines(call.x, d.a.rows, 1, d.x_stride);
    case spmv:
    case sptrsv: return lines(call.y, 1, height_of(d.a), 0);
    case spmm:
    case sptrsm:
    case sparse_to_dense: return matrix(call.c.values, d.c);
    case dense_to_sparse:
    case spgemm:
    case spadd: return lines(call.c.values, 1, call.nonzeros, 0);
    case sptranspose: return lines(call.c.values, 1, d.a.nonzeros, 0);
    default: return matrix(call.b.values, d.b);
  }
}

}  // namespace

CheckedMatrix checked_matrix(const math::Matrix& m, const MatrixArrays& arrays, bool must_ascend) {
  const math::Matrix seen = (m.is_sparse ? m.is_by_columns : !is_row_major(m)) ? flipped(m) : m;
  return {.arrays = arrays,
          .rows = seen.rows,
          .columns = seen.columns,
          .nonzeros = m.is_sparse ? m.nonzeros : 0,
          .diagonal_step = m.is_sparse ? 0 : m.leading + 1,
          .has_wide_indices = m.index == math::Index::int64,
          .must_ascend = must_ascend,
          .is_by_columns = m.is_by_columns};
}

bool DataChecks::are_needed(const math::Description& description) noexcept {
  return description.a.is_sparse || looks_at_values(description);
}

DataChecks::DataChecks(DeviceCore& device, const DeviceMath& device_math,
                       const math::Description& description)
    : device_math_{device_math},
      description_{description},
      reports_{CheckReports::of(device)},
      pass_slot_{reports_->take_pass_slot()},
      error_count_{reports_->error_count()} {}

DataChecks::~DataChecks() {
  reports_->return_pass_slot(pass_slot_);
  attempt([&] {
    if (const auto message = last_stream_ ? reports_->peek(*last_stream_) : std::nullopt) warn(*message);
  });
}

bool DataChecks::has_new_errors() noexcept {
  const std::uint64_t count = reports_->error_count();
  return std::exchange(error_count_, count) != count;
}

Kept DataChecks::passed(const MatrixSource& source) noexcept {
  if (queued_.kept != Kept::nothing && AtomicWords::load(pass_slot_.check_number) == check_number_)
    passed_ = std::exchange(queued_, {});
  return covered(passed_, source);
}

Kept DataChecks::covered(const MatrixSource& checked, const MatrixSource& now) const noexcept {
  const Kept kept = checked.kept_for(now);
  return kept == Kept::pattern && !looks_at_values(description_) ? Kept::everything : kept;
}

void DataChecks::forget_values() noexcept {
  for (MatrixSource* each : {&passed_, &queued_, &met_}) each->forget_values();
}

bool DataChecks::is_worth_awaiting(const MatrixSource& source, const Call& call) {
  if (!divides_by_diagonal(description_) || call.events != nullptr) return false;
  const MatrixSource named{source.pattern, source.values, Kept::everything};
  const bool is_another = std::exchange(met_, named).kept_for(named) != Kept::everything;
  return is_another && reports_->catches_up(call.stream, wait_time_left_);
}

Check DataChecks::check_for(const Call& call, Stage stage) {
  const math::Description& d = description_;
  const bool is_staged = has_stages(d.kind);
  // A run with stages need only find the patterns that were counted.
  const bool asks_order = is_staged && stage != Stage::run;
  Check check{.kind = d.kind,
              .real_words = is_double(d.scalar) ? 2 : 1,
              .scalar_words = static_cast<int>(bytes_of(d.scalar) / sizeof(std::uint32_t)),
              .a = checked_matrix(d.a, call.a, asks_order && !d.a.is_unsorted),
              .pivots = static_cast<const std::int64_t*>(call.pivots),
              .scan_result = call.scan_result.get(),
              .error_slot = &reports_->error_slot_of(call.stream)};
  check.a.needs_diagonal = divides_by_diagonal(d);
  if (d.kind == math::Kind::dense_to_sparse) check.a.nonzeros = d.a.rows * d.a.columns;
  if (is_staged && d.b.is_sparse) check.b = checked_matrix(d.b, call.b, asks_order && !d.b.is_unsorted);
  if (is_staged && stage == Stage::count) check.fingerprinting = Fingerprinting::take;
  if (is_staged && stage == Stage::run) {
    check.fingerprinting = Fingerprinting::compare;
    check.expected_fingerprint = fingerprint_;
  }
  last_stream_ = call.stream;
  return check;
}

void DataChecks::ask_for_pass_slot(Check& check, const MatrixSource& source) noexcept {
  static std::atomic<std::uint64_t> last_check_number{0};
  if (covered(queued_, source) != Kept::everything) {
    queued_ = source;
    check_number_ = ++last_check_number;
  }
  check.pass_slot = &pass_slot_;
  check.check_number = check_number_;
}

Unsorted DataChecks::await(const MatrixSource& source, const Call& call, Stage stage) {
  Backend& backend = device_math_.backend();
  // It tries again if another thread took its error, or a run on another stream overwrote its pass slot.
  constexpr int most_tries = 8;
  for (int tries = 0; tries < most_tries; ++tries) {
    queued_ = {};
    Check check = check_for(call, stage);
    ask_for_pass_slot(check, source);
    pass_slot_.unsorted = Unsorted::neither;
    backend.scan(check, call);
    backend.conclude(check, call);
    device_math_.await(call);
    if (pass_slot_.unsorted != Unsorted::neither) {
      queued_ = {};
      return pass_slot_.unsorted;
    }
    const bool has_passed = AtomicWords::load(pass_slot_.check_number) == check_number_;
    if (!has_passed) met_ = {};
    reports_->raise(call.stream, has_passed);
    if (!has_passed) continue;
    if (stage == Stage::count) fingerprint_ = pass_slot_.fingerprint;
    return Unsorted::neither;
  }
  fail(ErrorCode::driver_failure, "{}: the device did not report on its check of the matrix",
       name_of(description_.kind));
}

void DataChecks::around(const MatrixSource& source, const Call& call, const std::function<void()>& work) {
  Check check = check_for(call, Stage::run);
  check.output = output_of(description_, call);
  // A graph may be launched when the arrays hold something else.
  if (source.kept != Kept::nothing && !device_math_.driver().is_capturing(call.stream))
    ask_for_pass_slot(check, source);
  device_math_.backend().scan(check, call);
  work();
  device_math_.backend().conclude(check, call);
}

}  // namespace plimsoll::detail
