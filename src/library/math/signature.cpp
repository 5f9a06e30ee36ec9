#include "library/math/signature.hpp"

#include <algorithm>

#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

using Role = Parameter::Role;

Parameter scalars(Role role, math::Scalar scalar, std::int64_t span, std::int64_t count) {
  return {role, static_cast<Element>(scalar), bytes_of(scalar, span), span != count};
}

Parameter indices(Role role, math::Index index, std::int64_t count) {
  return {role, index == math::Index::int32 ? Element::int32 : Element::int64, bytes_of(index, count)};
}

/// Fills a signature in.
struct SignatureBuilder {
  const math::Description& d;
  Signature s{};

  void matrix(Slot values, const math::Matrix& m, Role role) {
    if (!m.is_sparse) {
      s[values] = scalars(role, d.scalar, span_of(m), m.rows * m.columns);
      s[values].has_gaps = s[values].has_gaps || m.structure != math::Structure::general;
      return;
    }
    const auto last = static_cast<std::size_t>(values);
    s.parameters[last - 2] = indices(role, m.index, by_rows(m).rows + 1);
    s.parameters[last - 1] = indices(role, m.index, m.nonzeros);
    s[values] = scalars(role, d.scalar, m.nonzeros, m.nonzeros);
  }
  void a(Role role = Role::read) { matrix(Slot::a_values, d.a, role); }
  void b(Role role = Role::read) { matrix(Slot::b_values, d.b, role); }
  void c(Role role) { matrix(Slot::c_values, d.c, role); }
  void x(std::int64_t size, Role role = Role::read) {
    s[Slot::x] = scalars(role, d.scalar, span_of(size, d.x_stride), size);
  }
  void y(std::int64_t size, Role role) {
    s[Slot::y] = scalars(role, d.scalar, span_of(size, d.y_stride), size);
  }

  void batch() {
    std::array<std::int64_t, 3> ends{};
    std::int64_t written = 0;
    const auto reach = [](std::int64_t& end, std::optional<std::int64_t> offset, std::int64_t size) {
      if (size != 0) end = std::max(end, offset.value_or(0) + size);
    };
    for (const math::BatchItem& item : d.batch) {
      reach(ends[0], item.a_offset, span_of(item.a));
      reach(ends[1], item.x_offset, width_of(item.a));
      reach(ends[2], item.y_offset, height_of(item.a));
      written += height_of(item.a);
    }
    s[Slot::a_values] = scalars(Role::read, d.scalar, ends[0], ends[0]);
    s[Slot::x] = scalars(Role::read, d.scalar, ends[1], ends[1]);
    s[Slot::y] = scalars(Role::blend, d.scalar, ends[2], written);
  }

  void transform() {
    const auto side = [&](bool is_input, Role role) {
      const FftSide each = side_of(d, is_input);
      return scalars(role, each.scalar, span_of(each, d.fft.batch),
                     each.counts[0] * each.counts[1] * each.counts[2] * d.fft.batch);
    };
    const bool overwrites = !is_complex(d.scalar) && d.fft.direction == math::Direction::backward;
    s[Slot::x] = side(true, d.fft.in_place || overwrites ? Role::update : Role::read);
    const Parameter output = side(false, Role::write);
    if (!d.fft.in_place) {
      s[Slot::y] = output;
    } else if (!is_complex(d.scalar)) {
      s[Slot::x] = {Role::update, Element::unknown, std::max(s[Slot::x].bytes, output.bytes)};
    }
  }

  void staged(Stage stage, std::int64_t nonzeros) {
    a();
    if (d.b.is_sparse) b();
    math::Matrix result = d.c;
    result.nonzeros = stage == Stage::run ? nonzeros : 0;
    matrix(Slot::c_values, result, Role::update);
    s[Slot::c_offsets].is_optional = stage == Stage::inspect;
    s.has_alpha = d.kind != math::Kind::dense_to_sparse;
    s.has_beta = d.kind == math::Kind::spadd;
  }

  void status() { s[Slot::result] = {Role::write, Element::int32, sizeof(std::int32_t), false, true}; }

  void sign(Stage stage, std::int64_t nonzeros) {
    using enum math::Kind;
    switch (d.kind) {
      case gemm:
      case symm:
      case hemm:
      case spmm: return a(), b(), c(Role::blend);
      case gemv:
      case symv:
      case spmv: return a(), x(width_of(d.a)), y(height_of(d.a), Role::blend);
      case trmv:
      case trsv: return a(), x(d.a.rows, Role::update);
      case trsm: s.has_alpha = true; [[fallthrough]];
      case cholesky_solve: return a(), b(Role::update);
      case syrk: return a(), c(Role::blend);
      case axpy: s.has_alpha = true; return x(d.size), y(d.size, Role::update);
      case dot:
        s[Slot::result] = scalars(Role::write, d.scalar, 1, 1);
        return x(d.size), y(d.size, Role::read);
      case nrm2: s[Slot::result] = scalars(Role::write, real_of(d.scalar), 1, 1); return x(d.size);
      case gemv_batch:
      case symv_batch: return batch();
      case lu: s[Slot::pivots] = indices(Role::write, math::Index::int64, d.a.rows); [[fallthrough]];
      case cholesky: return a(Role::update), status();
      case lu_solve:
        s[Slot::pivots] = indices(Role::read, math::Index::int64, d.a.rows);
        return a(), b(Role::update);
      case sptrsv: s.has_alpha = true; return a(), x(d.a.rows), y(d.a.rows, Role::write);
      case sptrsm: s.has_alpha = true; return a(), b(), c(Role::write);
      case dense_to_sparse:
      case spgemm:
      case spadd: return staged(stage, nonzeros);
      case copy: s.has_alpha = true; [[fallthrough]];
      case sparse_to_dense:
      case sptranspose: return a(), c(Role::write);
      case fft: return transform();
    }
  }
};

}  // namespace

std::string_view name_of(Slot slot) noexcept {
  static constexpr std::array<std::string_view, slot_count> names{
      "a.row_offsets", "a.columns", "a", "b.row_offsets", "b.columns", "b", "x", "c.row_offsets",
      "c.columns",     "c",         "y", "pivots",        "result"};
  return names[static_cast<std::size_t>(slot)];
}

Signature signature_of(const math::Description& description, Stage stage, std::int64_t nonzeros) {
  SignatureBuilder signer{description};
  signer.sign(stage, nonzeros);
  Signature& signature = signer.s;
  if (signature[Slot::y].role == Role::blend || signature[Slot::c_values].role == Role::blend) {
    signature.has_alpha = signature.has_beta = true;
  }
  signature.is_real = !is_complex(description.scalar) ||
                      (description.kind == math::Kind::syrk && is_hermitian(description.c));
  return signature;
}

}  // namespace plimsoll::detail
