#include <filesystem>

#include "command/workspace/matrix_market.hpp"
#include "common/labels.hpp"
#include "common/matrix_files.hpp"
#include "common/process.hpp"
#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

struct CollectedMatrix {
  std::string name;
  /// Structural, of its square. Zero if it has none.
  std::int64_t squared_nonzeros;
};

const std::vector<CollectedMatrix> collected_matrices{
    {"494_bus", 4'062},           {"1138_bus", 11'142}, {"bcsstk13", 396'773},
    {"Erdos971", 19'677},         {"G51", 210'642},     {"rajat01", 4'686'910},
    {"adder_dcop_05", 1'790'468}, {"Ragusa16", 255},    {"plskz362", 5'786},
    {"young1c", 10'357},          {"lp_e226", 0}};

/// These are generated files, and those of the SuiteSparse collection if they lie beside the checkout. They
/// keep their own values, which solves rescale to be well posed.
class MathFiles : public MathRig {
 protected:
  /// The last argument is the double-precision scalar of the file.
  using Visit = std::function<void(const CollectedMatrix&, const Table&, math::Scalar)>;

  static void for_each_matrix(const Visit& visit) {
    const std::filesystem::path folder = SOURCE_DIRECTORY "/../shared/data/matrices";
    if (exists(folder)) {
      for (const CollectedMatrix& each : collected_matrices)
        visit_file(folder / (each.name + ".mtx"), each, visit);
    }
    const Scratch scratch;
    for (const MatrixFile& each : generated_matrix_files()) {
      visit_file(scratch.write(each.name, each.text), {each.name, each.squared_nonzeros}, visit);
    }
  }

  static void visit_file(const std::filesystem::path& path, const CollectedMatrix& matrix,
                         const Visit& visit) {
    SCOPED_TRACE(matrix.name);
    const detail::SparseMatrix file = detail::read_matrix_market(path);
    Table table{file.columns, std::vector<std::vector<Entry>>(file.rows)};
    for (std::int64_t row = 0; row < file.rows; ++row) {
      for (std::int64_t place = file.row_offsets[row]; place < file.row_offsets[row + 1]; ++place) {
        table.rows[row].push_back({file.column_indices[place], file.values[place]});
      }
    }
    visit(matrix, table, file.is_complex ? math::Scalar::complex128 : math::Scalar::float64);
  }

  /// Without a number the choices are random.
  void examine_file(math::Kind kind, math::Scalar scalar, const Table& a, const Table& b = {},
                    std::optional<int> number = {}) {
    examine_case([&](Dice& dice) {
      Choices choices = number ? Choices{*number} : any_choices(dice);
      Sketch sketch = sketch_on(kind, scalar, a, b, 3, choices, dice);
      sketch.has_values = true;
      return sketch;
    });
  }
};

PLIMSOLL_LABEL_SUITE(MathFiles, "own_kernels");

TEST_P(MathFiles, ProductsSumsSolvesAndTransposes) {
  using enum math::Kind;
  for_each_matrix([&](const CollectedMatrix&, const Table& a, math::Scalar scalar) {
    const bool is_square = a.height() == a.columns;
    examine_file(spmv, scalar, a, {}, 0);
    examine_file(spmv, has_two_parts(scalar) ? math::Scalar::complex64 : math::Scalar::float32, a);
    examine_file(spmm, scalar, a);
    examine_file(sptranspose, scalar, a);
    examine_file(spadd, scalar, a, is_square ? turned(a, math::Transpose::transpose) : a);
    if (!is_square) return;
    examine_file(spmv, scalar, a, {}, 6);  // Symmetric.
    examine_file(sptrsv, scalar, a);
    examine_file(sptrsm, scalar, a);
  });
}

TEST_P(MathFiles, Squares) {
  for_each_matrix([&](const CollectedMatrix& file, const Table& a, math::Scalar scalar) {
    if (file.squared_nonzeros == 0) {
      examine_file(math::Kind::spgemm, scalar, a, turned(a, math::Transpose::transpose));
      return;
    }
    // Under a sanitizer the largest would take gigabytes.
    if (file.squared_nonzeros > 1'000'000 && seed_count() < usual_seeds) return;
    examine_case([&](Dice& dice) {
      Choices plain{0};
      Sketch sketch = sketch_on(math::Kind::spgemm, scalar, a, a, 0, plain, dice);
      sketch.has_values = true;
      sketch.known_nonzeros = file.squared_nonzeros;
      return sketch;
    });
  });
}

PLIMSOLL_RUN_ON(MathFiles, math_devices);

}  // namespace
}  // namespace plimsoll::test
