// The plans that move a matrix between dense and sparse, or from one dense form to another.

#include <algorithm>
#include <cmath>

#include "library/math/composition.hpp"
#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

using Pass = Conversion::Pass;

/// The steps of a dense matrix, or those of its transpose.
DenseArray steps_of(const math::Matrix& m, bool is_turned) {
  return is_turned ? DenseArray{nullptr, column_step(m), row_step(m)}
                   : DenseArray{nullptr, row_step(m), column_step(m)};
}

/// Counts the nonzeros of a dense `a`, and stores them in a CSR `c`.
class Compression final : public Plan {
 public:
  Compression(const DeviceMath& device_math, const math::Description& d)
      : device_math_{device_math},
        conversion_{.scalar = d.scalar,
                    .index = d.c.index,
                    .conjugates = is_conjugated(d.a),
                    .rows = d.c.rows,
                    .columns = d.c.columns,
                    .from = steps_of(d.a, is_transposed(d.a)),
                    // A part walks its own rows, and the sums of the parts before it.
                    .parts = std::clamp<std::int64_t>(std::llround(std::sqrt(d.c.rows)), 1, 1024)} {
    algorithms_.push_back({"rows", bytes_of(math::Index::int64, conversion_.parts + 1)});
  }

  std::int64_t count(std::size_t /*algorithm*/, const Call& call) override {
    for (const Pass pass : {Pass::count_rows, Pass::sum_parts, Pass::sum_rows}) take(pass, call);
    std::int64_t nonzeros = 0;
    const std::byte* total = call.scratch + bytes_of(math::Index::int64, conversion_.parts);
    device_math_.download(call, {address_of(&nonzeros), address_of(total), sizeof nonzeros});
    return nonzeros;
  }

  void run(std::size_t /*algorithm*/, const Call& call) override {
    if (call.nonzeros != 0) take(Pass::fill_rows, call);
  }

 private:
  void take(Pass pass, const Call& call) const {
    Conversion conversion = conversion_;
    conversion.pass = pass;
    conversion.from.values = call.a.values;
    conversion.sparse = call.c;
    conversion.totals = reinterpret_cast<std::int64_t*>(call.scratch);
    device_math_.backend().convert(conversion, call);
  }

  const DeviceMath& device_math_;
  Conversion conversion_;
};

/// Runs symm or hemm on a copy in the scratch of an operand that BLAS cannot read as it lies.
class OnDenseCopy final : public Plan {
 public:
  OnDenseCopy(MatrixArrays Call::* operand, std::size_t bytes, std::unique_ptr<Plan> copy,
              std::unique_ptr<Plan> inner)
      : operand_{operand},
        inner_offset_{align_up(bytes, workspace_alignment)},
        copy_{std::move(copy)},
        inner_{std::move(inner)} {
    algorithms_ = inner_->algorithms();
    for (math::Needs& needs : algorithms_)
      needs.scratch_bytes = needs.scratch_bytes == 0 ? bytes : inner_offset_ + needs.scratch_bytes;
  }

  void run(std::size_t algorithm, const Call& call) override {
    Call each = call;
    each.alpha = 1;
    each.a = call.*operand_;
    each.c.values = call.scratch;
    copy_->run(0, each);
    each = call;
    (each.*operand_).values = call.scratch;
    each.scratch =
        inner_->algorithms()[algorithm].scratch_bytes == 0 ? nullptr : call.scratch + inner_offset_;
    inner_->run(algorithm, each);
  }

 private:
  MatrixArrays Call::* operand_;
  std::size_t inner_offset_;
  std::unique_ptr<Plan> copy_;
  std::unique_ptr<Plan> inner_;
};

}  // namespace

std::unique_ptr<Plan> copy_plan(Backend& backend, const math::Description& d) {
  const bool is_turned = is_row_major(d.c);
  const Conversion conversion{.pass = Pass::copy_dense,
                              .scalar = d.scalar,
                              .conjugates = is_conjugated(d.a),
                              .rows = is_turned ? d.c.columns : d.c.rows,
                              .columns = is_turned ? d.c.rows : d.c.columns,
                              .from = steps_of(d.a, is_transposed(d.a) != is_turned),
                              .to = steps_of(d.c, is_turned)};
  return std::make_unique<Direct>([&backend, conversion](const Call& call) {
    Conversion placed = conversion;
    placed.from.values = call.a.values;
    placed.to.values = call.c.values;
    backend.convert(placed, call);
  });
}

std::unique_ptr<Plan> sparse_to_dense_plan(Backend& backend, const math::Description& d) {
  const Conversion conversion{.pass = Pass::scatter,
                              .scalar = d.scalar,
                              .index = d.a.index,
                              .conjugates = is_conjugated(d.a),
                              .structure = d.a.structure,
                              .is_lower = is_lower(d.a),
                              .rows = d.a.rows,
                              .columns = d.a.columns,
                              .nonzeros = d.a.nonzeros,
                              .to = steps_of(d.c, is_transposed(d.a))};
  return std::make_unique<Direct>([&backend, conversion, c = d.c](const Call& call) {
    // The operation takes no beta, so this clears.
    backend.scale(conversion.scalar, c, call);
    Conversion placed = conversion;
    placed.sparse = call.a;
    placed.to.values = call.c.values;
    backend.convert(placed, call);
  });
}

std::unique_ptr<Plan> dense_to_sparse_plan(const DeviceMath& device_math, const math::Description& d) {
  return std::make_unique<Compression>(device_math, d);
}

std::unique_ptr<Plan> mirrored_product_plan(Backend& backend, math::Description d, bool use_once) {
  if (d.a.layout != d.c.layout && !is_hermitian(d.a)) d.a = flipped(d.a);
  if (d.b.layout != d.c.layout) d.b = flipped(d.b).transposed();
  const bool copies_a = d.a.layout != d.c.layout;
  if (!copies_a && d.b.transpose == math::Transpose::none) return backend.plan(d, use_once);

  math::Matrix& operand = copies_a ? d.a : d.b;
  const math::Description copying =
      normal_form({math::Kind::copy,
                   d.scalar,
                   operand.with(math::Structure::general, operand.triangle),
                   {},
                   math::dense(height_of(operand), width_of(operand), d.c.layout)});
  operand = copying.c.with(operand.structure, operand.triangle);
  return std::make_unique<OnDenseCopy>(copies_a ? &Call::a : &Call::b, bytes_of(d.scalar, span_of(operand)),
                                       copy_plan(backend, copying),
                                       mirrored_product_plan(backend, d, use_once));
}

}  // namespace plimsoll::detail
