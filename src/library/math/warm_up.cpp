#include <algorithm>
#include <cstring>
#include <plimsoll/math/operation.hpp>
#include <plimsoll/math/vendor.hpp>
#include <vector>

#include "library/device/transfers_in_flight.hpp"
#include "library/math/normal_form.hpp"
#include "library/math/numbers.hpp"
#include "library/math/signature.hpp"

namespace plimsoll::detail {
namespace {

/// Large enough to get past the special cases for tiny sizes. A sparse result takes kernels for long rows
/// only if there can be any.
std::int64_t sample_size_of(math::Kind kind) {
  return kind >= math::Kind::spgemm && kind <= math::Kind::sptranspose ? 4100 : 160;
}

/// The same operation on square matrices of the sample size. The sparse ones are diagonal.
math::Description sample_of(math::Description d) {
  const std::int64_t sample_size = sample_size_of(d.kind);
  const auto shrink = [&](math::Matrix& m, bool is_vector) {
    m.rows = sample_size;
    m.columns = is_vector ? 1 : sample_size;
    m.leading = 0;
    m.is_one_based = false;
    m.nonzeros = m.is_sparse ? sample_size : 0;
  };
  const bool is_solve = d.kind == math::Kind::lu_solve || d.kind == math::Kind::cholesky_solve;
  shrink(d.a, false);
  shrink(d.b, is_solve && d.b.columns == 1);
  shrink(d.c, false);
  d.size = sample_size;
  d.x_stride = std::min<std::int64_t>(d.x_stride, 2);
  d.y_stride = std::min<std::int64_t>(d.y_stride, 2);
  if (!d.batch.empty()) d.batch = {{d.batch[0].a}};
  for (math::BatchItem& item : d.batch) shrink(item.a, false);
  for (std::int64_t& length : d.fft.lengths) length = length == 0 ? 0 : 16;
  d.fft.batch = 2;
  d.fft.input = d.fft.output = {};
  return d;
}

/// Arrays that make every matrix the identity, and every pivot its own row.
class SampleData {
 public:
  SampleData(const Stream& stream, const math::Description& description) : stream_{stream} {
    const std::int64_t sample_size = sample_size_of(description.kind);
    const Signature signature = signature_of(description, Stage::run, sample_size);
    const auto operands = operands_of(arguments);
    for (std::size_t slot = 0; slot < slot_count; ++slot) {
      const Parameter& parameter = signature.parameters[slot];
      if (parameter.bytes == 0) continue;
      const bool is_dense_matrix = static_cast<Slot>(slot) == Slot::a_values && !description.a.is_sparse;
      *operands[slot] = upload(parameter, static_cast<Slot>(slot) == Slot::pivots ? 1 : 0,
                               is_dense_matrix ? static_cast<std::size_t>(sample_size) + 1 : 1);
    }
    // This takes the paths that read and scale as well.
    if (signature.has_alpha) arguments.alpha = 0.5;
    if (signature.has_beta) arguments.beta = 0.5;
  }

  math::Arguments arguments;

 private:
  /// Indices count up from `first`. Every `step`th scalar is one.
  void* upload(const Parameter& parameter, std::int64_t first, std::size_t step) {
    std::vector<std::byte> bytes(parameter.bytes);
    const auto write = [&](std::size_t every, auto value_at) {
      constexpr std::size_t size = sizeof(value_at(0));
      for (std::size_t i = 0; (i + 1) * size <= bytes.size(); i += every) {
        const auto value = value_at(static_cast<std::int64_t>(i));
        std::memcpy(&bytes[i * size], &value, size);
      }
    };
    if (parameter.element == Element::int32) {
      write(1, [&](std::int64_t i) { return static_cast<std::int32_t>(first + i); });
    } else if (parameter.element == Element::int64) {
      write(1, [&](std::int64_t i) { return first + i; });
    } else if (parameter.element != Element::unknown) {
      with_type(static_cast<math::Scalar>(parameter.element),
                [&]<class T>(T) { write(step, [](std::int64_t) { return number_from<T>(1); }); });
    }
    auto& array =
        arrays_.emplace_back(stream_.device(), bytes.size(), stream_, AllocateOptions{.label = "warm-up"});
    stream_.copy(array.data(), bytes.data(), bytes.size());
    stream_.synchronize();
    return array.data();
  }

  const Stream& stream_;
  std::vector<Array<std::byte>> arrays_;
};

void run_sample(const Stream& stream, const math::Description& like) {
  const math::Description sample = sample_of(normal_form(like));
  SampleData data{stream, normal_form(sample)};
  math::Operation operation{stream.device(), sample};
  if (has_stages(sample.kind)) operation.inspect(stream, data.arguments);
  for (const math::Needs& needs : operation.algorithms()) {
    // Under a tight budget the program will not use this algorithm either.
    if (!stream.device().would_fit(workspace_bytes_of(needs))) continue;
    // A run whose check is still pending takes other kernels than a later one.
    for (const math::Checks checks : {math::Checks::in_stream, math::Checks::none}) {
      operation.choose({.algorithm = needs.algorithm, .checks = checks, .label = "warm-up"});
      if (has_stages(sample.kind)) (void)operation.count(stream, data.arguments);
      operation.run(stream, data.arguments);
      stream.synchronize();
      if (!sample.a.is_sparse) break;
    }
  }
}

void add_everything(math::Scalar scalar, std::vector<math::Description>& all) {
  using enum math::Kind;
  const math::Matrix full = math::dense(2, 2);
  const math::Matrix mirrored = full.hermitian(math::Triangle::lower);
  const math::Matrix triangle = full.triangular(math::Triangle::lower);
  const auto add = [&](math::Kind kind, math::Matrix a = {}, math::Matrix b = {},
                       math::Matrix c = {}) -> auto& {
    return all.emplace_back(math::Description{kind, scalar, a, b, c});
  };
  for (const math::Matrix& a : {full, full.adjoint()}) {
    add(gemm, a, full, full);
    add(gemv, a);
    add(syrk, a, {}, mirrored);
  }
  add(symm, mirrored, full, full);
  add(copy, full, {}, full);
  add(symv, mirrored);
  add(trmv, triangle);
  for (const math::Kind kind : {axpy, dot, nrm2}) add(kind);
  add(gemv_batch).batch = {{full}};
  add(symv_batch).batch = {{mirrored}};
  add(lu, math::dense(2, 2, math::Layout::row_major));
  add(cholesky, mirrored);
  // These are made of trsv and trsm.
  for (const math::Matrix& b : {math::dense(2, 1), full}) {
    add(lu_solve, full, b);
    add(cholesky_solve, mirrored, b);
  }
  for (const math::Matrix& sparse : {math::csr<std::int32_t>(2, 2, 2), math::csr<std::int64_t>(2, 2, 2)}) {
    for (const math::Matrix& a : {sparse, sparse.adjoint()}) {
      add(spmv, a);
      add(spmm, a, full, full);
      add(sptrsv, a.triangular(math::Triangle::lower));
      add(sptrsm, a.triangular(math::Triangle::lower), full, full);
    }
    add(spmv, sparse.hermitian(math::Triangle::lower));
    add(spgemm, sparse, sparse);
    add(spadd, sparse, sparse);
    add(dense_to_sparse, full, {}, sparse);
  }
  for (const auto direction : {math::Direction::forward, math::Direction::backward}) {
    add(fft).fft = {.lengths = {2}, .direction = direction, .scale = 0.5};
  }
}

/// A device may lack dense operations or double precision. Only one that has no math at all is an error.
void run_all_that_is_supported(const Stream& stream) {
  using enum math::Scalar;
  std::vector<math::Description> everything;
  for (const math::Scalar scalar : {float32, float64, complex64, complex128})
    add_everything(scalar, everything);
  std::size_t refusals = 0;
  for (const math::Description& description : everything) {
    try {
      run_sample(stream, description);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported || ++refusals == everything.size()) throw;
    }
  }
}

}  // namespace
}  // namespace plimsoll::detail

void plimsoll::math::warm_up(const Stream& stream, const std::vector<Description>& like) {
  const detail::UnwindGuard guard;
  if (like.empty()) detail::run_all_that_is_supported(stream);
  for (const Description& description : like) detail::run_sample(stream, description);
}
