#include <nlohmann/json.hpp>
#include <plimsoll/math/description.hpp>
#include <set>
#include <sstream>

#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

class WorkspaceCommand : public testing::Test {
 protected:
  using Report = nlohmann::json;

  /// A word that ends in .mtx names a file in the scratch folder.
  Finished command(const std::string& line, const std::vector<std::string>& environment = {}) const {
    std::vector<std::string> words{COMMAND_PATH, "workspace", "--device", "host"};
    std::istringstream input{line};
    for (std::string word; input >> word;)
      words.push_back(word.ends_with(".mtx") ? scratch_.path(word) : word);
    return run_program(words, environment);
  }

  Report report(const std::string& line, int status = 0) const {
    const Finished finished = command(line + " --json");
    EXPECT_EQ(finished.status, status) << line << ": " << finished.err;
    Report parsed = Report::parse(finished.out);
    EXPECT_EQ(parsed.at("fits"), status == 0) << line;
    return parsed;
  }

  void write(const std::string& name, const std::string& text) const {
    (void)scratch_.write(name, "%%MatrixMarket matrix " + text);
  }

  void SetUp() override {
    // 4 2 0
    // 2 5 1   is L transpose(L), with L's rows 2; 1 2; 0 0.5 1.
    // 0 1 1.25
    write("s.mtx", "coordinate real symmetric\n3 3 5\n1 1 4\n2 1 2\n2 2 5\n3 2 1\n3 3 1.25\n");
    // 1 0 2
    // 0 3 4
    write("wide.mtx", "array integer general\n2 3\n1\n0\n0\n3\n2\n4\n");
    write("z.mtx", "coordinate complex general\n2 2 3\n1 1 1 1\n2 1 0 2\n2 2 3 0\n");
    write("singular.mtx", "coordinate real general\n2 2 2\n1 1 1\n2 1 1\n");
  }

  Scratch scratch_;
};

TEST_F(WorkspaceCommand, RunsEveryOperation) {
  const std::vector<std::pair<std::string, std::complex<double>>> cases{
      {"gemm wide.mtx", 30},
      {"gemm --size 2x3x5 --transpose --row-major", 30},
      {"gemv wide.mtx --transpose --type float32", 10},
      {"symv z.mtx", 4},
      {"trmv z.mtx --triangle upper", {4, 1}},
      {"trsv s.mtx", 1.07},
      {"trsm --size 9 --rhs 4", 4},
      {"syrk wide.mtx", 38},
      {"axpy wide.mtx", 14},
      {"dot --size 1e3", 1000},
      {"nrm2 z.mtx", std::sqrt(15.0)},
      {"gemv_batch wide.mtx --batch 7", 70},
      {"symv_batch --size 5 --batch 3", 75},
      {"lu s.mtx", 12.75},
      {"lu_solve s.mtx --rhs 2", 2.15625},
      {"cholesky s.mtx", 6.5},
      {"cholesky_solve --size 8 --type complex64", 0.5},
      {"spmv z.mtx --adjoint", {4, -3}},
      {"spmv z.mtx --structure symmetric --index 64", {4, 5}},
      {"sptrsv s.mtx", 1.07},
      {"sptrsm --size 50 --nonzeros 50 --rhs 3 --use-once", 150},
      {"spmm --size 30x20 --nonzeros 95 --rhs 2", 190},
      {"spgemm wide.mtx --transpose", 58},
      {"spadd s.mtx", 32.5},
      {"sptranspose wide.mtx", 10},
      {"symm --size 5 --rhs 3", 75},
      {"hemm z.mtx --row-major", 4},
      {"copy wide.mtx --transpose", 10},
      {"sparse_to_dense z.mtx --structure symmetric", {4, 5}},
      {"dense_to_sparse wide.mtx --index 64", 10},
      {"fft z.mtx", {4, 4}},
      {"fft wide.mtx --real --in-place", {6, 2 * std::sqrt(3.0)}},
      {"fft --size 6x5 --batch 3 --real --backward --in-place", 90}};
  std::set<std::string> operations;
  for (const auto& [line, expected] : cases) {
    const Report ran = report(line + " --run");
    EXPECT_NEAR(ran.at("result_sum"), expected.real(), 1e-5) << line;
    EXPECT_NEAR(ran.at("result_sum_imaginary"), expected.imag(), 1e-5) << line;
    EXPECT_EQ(ran.at("peak_held_bytes"), ran.at("least_budget_bytes")) << line;
    operations.insert(ran.at("operation"));
  }
  EXPECT_EQ(operations.size(), static_cast<std::size_t>(math::Kind::dense_to_sparse) + 1);
}

TEST_F(WorkspaceCommand, AnswersForSizesThatItCouldNotHold) {
  const std::string line = "spmv --size 1e9 --nonzeros 5e9 --type float32";
  const Report answer = report(line + " --budget 1TiB");
  EXPECT_EQ(answer.at("operands"), Report::parse(R"([{"name": "a", "bytes": 68000000008},
      {"name": "x", "bytes": 4000000000}, {"name": "y", "bytes": 4000000000}])"));
  EXPECT_FALSE(answer.contains("result_sum"));
  const Finished refused = command(line + " --run", {"PLIMSOLL_BUDGET=1g"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.out, HasSubstr("and 1073741824 bytes (1 GiB) are available"));
  EXPECT_LT(refused.peak_resident_bytes, 1_GiB);
}

TEST_F(WorkspaceCommand, FitsAtTheLeastBudgetAndNotAByteBelow) {
  for (const std::string line : {"gemv --size 700x600", "spgemm --size 20000 --nonzeros 180000 --limit 1g",
                                 "fft --size 1009", "spadd s.mtx"}) {
    const Report unlimited = report(line + " --run");
    std::size_t least = SIZE_MAX;
    for (const Report& each : unlimited.at("algorithms"))
      least = std::min(least, each.at("least_budget_bytes").get<std::size_t>());
    // What malloc gives an FFT library varies a little.
    const std::size_t margin = line.starts_with("fft") ? 64_KiB : 0;
    const Report ran = report(line + " --run --budget " + std::to_string(least + margin));
    EXPECT_LE(ran.at("peak_held_bytes"), least + margin) << line;
    const std::string smaller = line + " --budget " + std::to_string(least - margin - 1);
    EXPECT_TRUE(report(smaller, 1).at("algorithm").is_null());
    const Report refused = report(smaller + " --run", 1);
    EXPECT_TRUE(refused.at("result_sum").is_null());
    EXPECT_THAT(refused.at("failure").get<std::string>(),
                HasSubstr(refused.at("least_budget_bytes").dump() + " bytes"));
  }
  EXPECT_FALSE(report("fft --size 1009 --budget 1", 1).at("algorithms").empty());
  EXPECT_TRUE(report("fft --size 1e13 --budget 1g", 1).at("algorithm").is_null());
}

TEST_F(WorkspaceCommand, TakesALeanerAlgorithmWhenTheFastestDoesNotFit) {
  const std::string line = "spmv --size 40000 --nonzeros 400000 --transpose --run";
  const Report roomy = report(line);
  const Report& fastest = roomy.at("algorithms").at(0);
  ASSERT_GT(fastest.at("state_bytes"), 4_MiB);
  EXPECT_EQ(roomy.at("algorithm"), fastest.at("name"));
  for (const char* squeeze : {" --budget 8MiB", " --limit 1MiB"}) {
    const Report lean = report(line + squeeze);
    EXPECT_NE(lean.at("algorithm"), fastest.at("name"));
    EXPECT_EQ(lean.at("algorithms").at(0).at("fits"), false);
    EXPECT_EQ(lean.at("result_sum"), 400000);
    report(line + squeeze + " --algorithm " + fastest.at("name").get<std::string>(), 1);
  }
}

TEST_F(WorkspaceCommand, CountsAProductWhoseBoundDoesNotFit) {
  std::string diagonal = "coordinate pattern general\n2000 2000 2000\n";
  for (int row = 1; row <= 2000; ++row) diagonal += std::to_string(row) + " " + std::to_string(row) + "\n";
  write("diagonal.mtx", diagonal);
  const Report counted = report("spgemm diagonal.mtx --budget 4MiB");
  EXPECT_EQ(counted.at("result_nonzeros"), 2000);
  EXPECT_EQ(counted.at("result_is_bound"), false);

  const std::string line = "spgemm --size 2000 --nonzeros 2000 --budget 4MiB";
  EXPECT_EQ(report(line, 1).at("result_is_bound"), true);
  EXPECT_THAT(command(line).out, HasSubstr("4000000 at most: only a bound"));
}

TEST_F(WorkspaceCommand, SaysWhatIsWrongWithItsInput) {
  write("short.mtx", "coordinate real general\n2 2 2\n1 1 1\n");
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {"gemmm --size 2", "must be one of: gemm gemv"},
           {"gemm", "give a Matrix Market file, or dimensions such as --size"},
           {"spmv --size 9", "--nonzeros"},
           {"spmv s.mtx --size 9", "not both"},
           {"spmv --size 2 --nonzeros 5", "from 0 to 4, not 5"},
           {"gemv --size 2x3x4", "--size has 3 numbers"},
           {"gemv --size 2xmany", "not \"many\""},
           {"gemv --size 2 --real", "--real does not apply"},
           {"gemv --size 2 --type half", "--type is \"half\""},
           {"gemv --size 2 --algorithm magic", "there is no algorithm \"magic\""},
           {"fft z.mtx --real", "--real needs"},
           {"spgemm wide.mtx", "the shapes do not match"},
           {"spmv short.mtx", "short.mtx:3: the file ends"},
           {"sptrsv singular.mtx --run", "singular"},
           {"lu singular.mtx --run", "breaks down at pivot 2"}}) {
    const Finished finished = command(line + " --json");
    EXPECT_EQ(finished.status, 2) << line;
    EXPECT_THAT(finished.err, HasSubstr(message));
    EXPECT_EQ(finished.out, "");
  }
}

}  // namespace
}  // namespace plimsoll::test
