#include <gtest/gtest.h>

#include <array>
#include <random>

#include "library/device/device_core.hpp"
#include "library/driver/host/host_driver.hpp"

namespace plimsoll::detail {
namespace {

/// A mark at each end shows whether a block's bytes came along.
struct MarkedBlock {
  Address address = 0;
  std::size_t bytes = 0;

  [[nodiscard]] char* data() const { return static_cast<char*>(pointer_to(address)); }
};

TEST(Resize, RandomChangesAtTheBudgetKeepTheHeapAndTheBlocksWhole) {
  constexpr std::size_t budget_bytes = std::size_t{48} << 20U;
  const auto core = DeviceCore::create(open_private_system_device(), {.budget_bytes = budget_bytes});
  const auto stream = core->owned_streams().make();
  std::mt19937 random{1};
  std::array<MarkedBlock, 6> blocks{};
  int moves = 0;
  int refusals = 0;
  for (int step = 0; step < 600; ++step) {
    const std::size_t slot = random() % blocks.size();
    const auto mark = static_cast<char>(slot + 1);
    MarkedBlock& block = blocks[slot];
    const std::size_t kept_bytes = random() % 4 == 0 ? block.bytes / 8 : block.bytes;
    const std::size_t bytes = kept_bytes + 1 + (random() % (std::size_t{8192} << (random() % 12)));
    try {
      const Address resized = block.address != 0 ? core->resize(block.address, bytes, stream->ref(), "") : 0;
      if (resized != 0) {
        moves += resized != block.address ? 1 : 0;
        block.address = resized;
        ASSERT_EQ(block.data()[0], mark);
        ASSERT_TRUE(bytes < block.bytes || block.data()[block.bytes - 1] == mark);
      } else {
        if (block.address != 0) core->deallocate(std::exchange(block, {}).address, stream->ref());
        block.address = core->allocate(bytes, stream->ref(), {}, {});
      }
      block.bytes = bytes;
      block.data()[0] = block.data()[bytes - 1] = mark;
    } catch (const OutOfMemory&) {
      ++refusals;
    }
    core->heap().validate();
    std::size_t live_bytes = 0;
    for (const MarkedBlock& each : blocks) live_bytes += each.bytes;
    ASSERT_EQ(core->heap().usage().live_bytes, live_bytes);
    ASSERT_EQ(core->heap().usage().held_bytes, core->account().balance().held_bytes);
  }
  EXPECT_GT(moves, 0);
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace plimsoll::detail
