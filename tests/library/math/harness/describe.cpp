#include <sstream>

#include "library/math/harness/sketch.hpp"

namespace plimsoll::test {
namespace {

void print_matrix(std::ostream& out, const char* name, const math::Matrix& m) {
  constexpr std::array structures{"", " symmetric", " Hermitian", " triangular", " unit triangular"};
  constexpr std::array transpositions{"", " transposed", " adjoint"};
  if (m.rows == 0 && m.columns == 0 && !m.is_sparse) return;
  out << ", " << name << ' ' << m.rows << 'x' << m.columns;
  if (m.is_sparse) {
    out << (m.is_by_columns ? " csc" : " csr") << (m.index == math::Index::int32 ? 32 : 64)
        << (m.is_one_based ? " one-based" : "") << " nonzeros " << m.nonzeros;
  } else {
    out << (m.layout == math::Layout::row_major ? " row" : " column") << "-major leading " << m.leading;
  }
  out << structures[static_cast<int>(m.structure)];
  if (m.structure != math::Structure::general)
    out << (m.triangle == math::Triangle::lower ? " lower" : " upper");
  out << transpositions[static_cast<int>(m.transpose)];
}

void print_fft(std::ostream& out, const math::Fft& fft) {
  const auto print = [&](const char* name, const std::array<std::int64_t, 3>& three, std::int64_t batch) {
    out << ", " << name << " {" << three[0] << ' ' << three[1] << ' ' << three[2] << "} batch " << batch;
  };
  print("lengths", fft.lengths, fft.batch);
  out << (fft.direction == math::Direction::forward ? ", forward" : ", backward")
      << (fft.in_place ? " in place" : "") << ", scale " << fft.scale;
  print("input strides", fft.input.dimensions, fft.input.batch);
  print("output strides", fft.output.dimensions, fft.output.batch);
}

void print_pattern(std::ostream& out, const Sketch& sketch) {
  bool has_unread = false;
  bool is_sorted = !sketch.is_shuffled;
  std::size_t longest = 0;
  for (std::int64_t row = 0; row < sketch.a.height(); ++row) {
    std::int64_t before = -1;
    longest = std::max(longest, sketch.a.rows[row].size());
    for (const Entry& entry : sketch.a.rows[row]) {
      has_unread = has_unread || !is_read(sketch.description.a, row, entry.column);
      is_sorted = is_sorted && std::exchange(before, entry.column) < entry.column;
    }
  }
  out << " (longest row " << longest << (has_unread ? ", stores unread NaNs" : "")
      << (is_sorted ? ")" : ", unsorted)");
}

}  // namespace

std::string name_of(math::Scalar scalar) {
  return std::array{"float32", "float64", "complex64", "complex128"}[static_cast<int>(scalar)];
}

std::string describe(const Sketch& sketch) {
  const math::Description& d = sketch.description;
  std::ostringstream out;
  out << math::name_of(d.kind) << ' ' << name_of(d.scalar);
  print_matrix(out, "a", d.a);
  if (d.a.is_sparse) print_pattern(out, sketch);
  print_matrix(out, "b", d.b);
  print_matrix(out, "c", d.c);
  if (d.size != 0) out << ", size " << d.size;
  if (d.x_stride != 1 || d.y_stride != 1) out << ", strides " << d.x_stride << " and " << d.y_stride;
  if (d.side == math::Side::right) out << ", from the right";
  if (d.conjugates_x) out << ", conjugating x";
  if (!d.batch.empty()) out << ", " << d.batch.size() << (d.batch[0].a_offset ? " placed items" : " items");
  for (std::size_t i = 0; i < d.batch.size() && i < 6; ++i) print_matrix(out, "item", d.batch[i].a);
  if (d.kind == math::Kind::fft) print_fft(out, d.fft);
  if (sketch.is_in_place) out << ", in place";
  if (sketch.has_result) out << ", with a result";
  if (sketch.is_shifted) out << ", aligned only to elements";
  return out.str();
}

}  // namespace plimsoll::test
