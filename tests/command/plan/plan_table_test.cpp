#include "command/plan/plan_table.hpp"

#include <fmt/core.h>

#include <random>

#include "common/labels.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

detail::PlanTable plan_table_from(const std::string& text) {
  return detail::load_plan_table(Scratch{}.write("p.csv", text));
}

TEST(PlanTable, ReadsOtherSpellingsAsASpreadsheetSavesThem) {
  const auto table = plan_table_from(
      "\xEF\xBB\xBFMy buffers\r\n\r\nSize;Buffer;Start;End;Gaps;Offset\r\n"
      "1,024;\"a;\"\"b\"\"\";-3;9;-2--1 4-5;\r\n64.0;007;0;0;;128\r\n");
  EXPECT_THAT(table.ids, testing::ElementsAre("a;\"b\"", "007"));
  EXPECT_EQ(table.buffers[0].bytes, 1024);
  EXPECT_EQ(table.buffers[0].lifetime.upper, 10);
  EXPECT_EQ(table.buffers[0].gaps.at(0).upper, 0);
  EXPECT_EQ(table.buffers[0].pinned_offset, std::nullopt);
  EXPECT_EQ(table.buffers[1].bytes, 64);
  EXPECT_EQ(table.buffers[1].pinned_offset, 128);
}

TEST(PlanTable, NamesTheLineOfBadInput) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"b,5,4,1", "buffer \"b\" has a reversed lifetime"},
      {"b,0,4,-1", "the size -1 is negative"},
      {"b,0,4,99999999999999999999", "\"99999999999999999999\" in the column size overflows"},
      {"b,0,4,9223372036854775807", "buffer \"b\" overflows"},
      {"b,0,4,1.05E+09", "\"1.05E+09\" in the column size is not a whole number"},
      {"b,0,4,1.000", "\"1.000\" in the column size is not a whole number"},
      {"a,7,9,1", "the id \"a\" is a duplicate of that in line 2"},
      {"b,3,9,1,,7", R"(buffer "b" is pinned where it collides at moment 3 and offset 7 with "a" of line 2)"},
      {"b,0,4,1,0", "buffer \"b\" has an alignment of 0"},
      {"b,0,4,1,8,12", "buffer \"b\" is pinned at 12, which is no multiple"},
      {"b,0,4,1,,,3-5", "buffer \"b\" has a gap from 3 to 5, outside"},
      {"b,0,4,1,,,3", "the gap \"3\" is not of the form"},
      {"b,0,4", "the row has no size"},
      {"b,0,4,1,,,,5", "the row has more cells"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(
        [&] { plan_table_from("id,lower,upper,size,alignment,offset,gaps\na,0,4,8,,0\n" + bad.first); },
        throws_error(ErrorCode::bad_file, "p.csv:3: " + bad.second));
  }
  EXPECT_THAT(
      [] { plan_table_from("id,lower,upper,end,size\n"); },
      throws_error(ErrorCode::bad_file, "p.csv:1: the header has more than one column named upper or end"));
  EXPECT_THAT([] { plan_table_from("id,lower,upper,size\na,0,1,2\nb,0,1,3\nTotal,0,2,5\n"); },
              throws_error(ErrorCode::bad_file, "p.csv:4: this row is the sum"));
}

TEST(PlanTable, MakesABufferOfEachBlockOfATrace) {
  const auto table =
      plan_table_from("Action,Pointer,Size\nallocate,a,1\nallocate,b,512\nfree,a,1\nallocate,a,300\n");
  EXPECT_THAT(table.rows, testing::ElementsAre("0,0,2,256,256", "1,1,4,512,256", "2,3,4,512,256"));
}

// It has one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(RecordedWorkloads, "skip_tsan");

TEST(RecordedWorkloads, ArePlannedWithoutWaste) {
  const auto table = detail::load_plan_table(SOURCE_DIRECTORY "/bench/traces/cupy_science.csv.gz");
  EXPECT_TRUE(make_plan(table.buffers, {.work_limit = 1'000'000}).is_optimal());
}

/// A problem that fills 1 MiB at every moment, and has a plan by construction: at each moment a few
/// neighbours in that plan end, and new buffers divide their place.
std::string full_problem(unsigned seed) {
  std::mt19937 random{seed};
  std::string text = "id,lower,upper,size\n";
  // Each is a buffer's first moment and its size in KiB, in the order of their offsets.
  std::vector<std::pair<int, std::size_t>> live(1, {0, 1024});
  int count = 0;
  for (int moment = 1; moment <= 60; ++moment) {
    const std::size_t first = moment == 60 ? 0 : random() % live.size();
    std::size_t freed = 0;
    for (auto left = moment == 60 ? live.size() : 1 + (random() % 3); left != 0 && first < live.size();
         --left) {
      text += fmt::format("{},{},{},{}\n", count++, live[first].first, moment, live[first].second * 1024);
      freed += live[first].second;
      live.erase(live.begin() + static_cast<std::ptrdiff_t>(first));
    }
    while (freed != 0) {
      const std::size_t size = std::min<std::size_t>(freed, 1 + (random() % 200));
      live.insert(live.begin() + static_cast<std::ptrdiff_t>(first), {moment, size});
      freed -= size;
    }
  }
  return text;
}

TEST(PlanTable, ProblemsWithNoSlackFitTheirCapacity) {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    const auto table = plan_table_from(full_problem(seed));
    EXPECT_GT(make_plan(table.buffers, {.work_limit = 0}).peak_bytes, 1_MiB) << "it needs no search";
    EXPECT_EQ(make_plan(table.buffers, {.capacity_bytes = 1_MiB, .work_limit = 3'000'000}).fits, true);
  }
}

TEST(PlanTable, HardPublicProblemsFitTheirCapacity) {
  const std::filesystem::path folder = SOURCE_DIRECTORY "/../shared/data/planning";
  if (!exists(folder)) GTEST_SKIP() << "MiniMalloc's problems are not in " << folder;
  for (const std::string name : {"A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K"}) {
    const auto table = detail::load_plan_table(folder / (name + ".1048576.csv"));
    EXPECT_EQ(make_plan(table.buffers, {.capacity_bytes = 1_MiB, .work_limit = 3'000'000}).fits, true)
        << name;
  }
}

}  // namespace
}  // namespace plimsoll::test
