#include "library/heap/range_index.hpp"

#include <gtest/gtest.h>

#include <random>

#include "library/heap/lifetime_predictor.hpp"

namespace plimsoll::detail {
namespace {

TEST(SizeBins, RiseWithTheSizeAndAreNarrow) {
  std::size_t first_of_bin = granule_bytes;
  for (std::size_t bytes = granule_bytes; bytes < SizeBins::limit_bytes / 2;) {
    const std::size_t next = bytes + align_up((bytes / 200) + 1, granule_bytes);
    ASSERT_LE(SizeBins::bin_of(next) - SizeBins::bin_of(bytes), 1U) << bytes;
    if (SizeBins::bin_of(next) != SizeBins::bin_of(bytes)) first_of_bin = next;
    ASSERT_LE(next - first_of_bin, first_of_bin / 32);
    bytes = next;
  }
}

/// One state for each granule.
class Model {
 public:
  enum class Cell : std::uint8_t { foreign, free, taken };
  static constexpr std::size_t size = 512;

  void change(Range range, Cell from, Cell to) {
    for (Address address = range.address; address < range.end(); address += granule_bytes) {
      ASSERT_EQ(std::exchange(cells_.at(address / granule_bytes), to), from);
    }
  }

  [[nodiscard]] bool is_all(Range range, Cell cell) const {
    const auto* first = cells_.begin() + (range.address / granule_bytes);
    return range.end() <= size * granule_bytes &&
           std::all_of(first, first + (range.bytes / granule_bytes), [&](Cell each) { return each == cell; });
  }

  [[nodiscard]] bool has_room(std::size_t bytes, std::size_t alignment) const {
    for (Address address = 0; address < size * granule_bytes; address += alignment) {
      if (is_all({address, bytes}, Cell::free)) return true;
    }
    return false;
  }

  [[nodiscard]] std::size_t owned_bytes() const {
    return (size - static_cast<std::size_t>(std::ranges::count(cells_, Cell::foreign))) * granule_bytes;
  }

 private:
  std::array<Cell, size> cells_{};
};

TEST(RangeIndex, AgreesWithAnArrayOfGranules) {
  using enum Model::Cell;
  std::mt19937 random{7};
  NodePool nodes;
  RangeIndex index{nodes};
  Model model;
  std::vector<Node*> blocks;
  for (int step = 0; step < 10'000 && !HasFailure(); ++step) {
    const Range range{random() % Model::size * granule_bytes,
                      (1 + (random() % 80 >> random() % 4)) * granule_bytes};
    const std::size_t alignment = granule_bytes << (random() % 4 == 0 ? random() % 5 : 0);
    const auto choice = random() % 10;
    if (choice < 2 && model.is_all(range, foreign)) {
      blocks.push_back(index.attach(range, {}));
      model.change(range, foreign, taken);
    } else if (choice < 6) {
      const Node* found = index.search(range.bytes, alignment, [](const Node& /*node*/) { return true; });
      ASSERT_EQ(found != nullptr, model.has_room(range.bytes, alignment));
      if (Node* block = index.take(range.bytes, alignment, choice % 2 == 0 ? End::low : End::high)) {
        ASSERT_EQ(block->range.bytes, range.bytes);
        ASSERT_EQ(block->range.address % alignment, 0U);
        model.change(blocks.emplace_back(block)->range, free, taken);
      }
    } else if (!blocks.empty()) {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      const bool leaves = random() % 16 == 0;
      model.change(blocks.back()->range, taken, leaves ? foreign : free);
      leaves ? index.detach(blocks.back()) : index.give(blocks.back(), 0);
      blocks.pop_back();
    }

    std::size_t owned_bytes = 0;
    for (const Node* node : index.validate()) {
      ASSERT_TRUE(model.is_all(node->range, node->is_free() ? free : taken));
      owned_bytes += node->range.bytes;
    }
    ASSERT_EQ(owned_bytes, model.owned_bytes());
  }
}

TEST(RangeIndex, MergesToTheLatestStampButNeverAcrossASeam) {
  NodePool nodes;
  RangeIndex index{nodes};
  index.give(index.attach({0, 1024}, {}), 5);
  index.give(index.attach({1024, 1024}, {}), 3);
  index.give(index.attach({2048, 1024}, {.below = true}), 1);
  EXPECT_EQ(index.find(2304), nullptr);
  EXPECT_EQ(index.find(2048)->stamp, 5U);
  EXPECT_EQ(index.take(512, granule_bytes, End::high)->range, (Range{2560, 512}));
}

TEST(LifetimePredictor, LearnsWhichPlaceInALoopIsTheTemporary) {
  LifetimePredictor predictor;
  predictor.prepare(true);
  std::vector<Node> lasting(200);
  for (int job = 0; job < 2; ++job) {
    for (Node& kept : lasting) {
      const bool has_learnt = job == 1 && &kept - lasting.data() > 16;
      Node temporary;
      EXPECT_TRUE(!has_learnt || predictor.next_end(true) == End::high);
      predictor.note_allocation(temporary, true);
      EXPECT_TRUE(!has_learnt || predictor.next_end(true) == End::low);
      predictor.note_allocation(kept, true);
      predictor.note_free(temporary, true);
      // Blocks that do not count come at other places in each job.
      for (auto count = (&kept - lasting.data()) % (3 + job); count != 0; --count) {
        Node other;
        EXPECT_EQ(predictor.next_end(false), End::low);
        predictor.note_allocation(other, false);
        predictor.note_free(kept, false);
      }
    }
    for (const Node& kept : lasting) predictor.note_free(kept, true);
  }
}

}  // namespace
}  // namespace plimsoll::detail
