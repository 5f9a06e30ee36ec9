#include "common/rig.hpp"
#include "library/device/access.hpp"
#include "library/device/block_lookup.hpp"

namespace plimsoll::test {
namespace {

using Arenas = Rig;

TEST_P(Arenas, AReservationIsKeptFromOthersAndFillsToTheLastByte) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  device.deallocate(device.allocate(64_MiB, stream), stream);
  const Arena arena = device.reserve(31_MiB);
  EXPECT_EQ(arena.capacity_bytes(), 32_MiB);
  const Array<char> outside{device, 32_MiB, stream};
  EXPECT_THROW(std::ignore = device.allocate(1, stream), OutOfMemory);
  EXPECT_THROW(std::ignore = device.reserve(1), OutOfMemory);
  EXPECT_THROW(device.set_budget(62_MiB), OutOfMemory);

  const AllocateOptions inside{.arena = &arena};
  const std::array blocks{Array<char>{device, 256, stream, inside},
                          Array<char>{device, 20_MiB, stream, inside},
                          Array<char>{device, 12_MiB - 256, device.default_stream(), inside}};
  EXPECT_EQ(arena.statistics().live_bytes, 32_MiB);
  EXPECT_FALSE(device.would_fit(1, inside));
  EXPECT_THAT([&] { std::ignore = device.allocate(1, stream, inside); },
              testing::ThrowsMessage<OutOfMemory>(HasSubstr("a reservation of")));
}

TEST_P(Arenas, AReservationGoesBackAfterItsHandleItsBlocksAndTheirWork) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  Arena arena = device.reserve(16_MiB);
  Array<char> block{device, 16_MiB, stream, {.arena = &arena}};
  arena = {};
  Gate gate{stream};
  write(stream, block.data(), 16_MiB, 1);
  block.reset();
  EXPECT_EQ(device.statistics().reserved_bytes, 16_MiB);
  gate.open();
  EXPECT_NE(device.allocate(16_MiB, stream), nullptr);
  EXPECT_EQ(device.statistics().reserved_bytes, 0U);
}

TEST_P(Arenas, WrappedMemoryServesBlocksOutsideTheBudget) {
  const Device device = open(0);
  const Stream stream = device.make_stream();
  const detail::Chunk own = driver_->allocate_chunk(2_MiB);
  {
    const Arena arena = device.wrap_memory(detail::pointer_to(own.range.address + 1), 1_MiB);
    EXPECT_EQ(arena.capacity_bytes(), 1_MiB - 256);
    Array<char> block{device, 1_MiB - 256, stream, {.arena = &arena}};
    EXPECT_EQ(detail::address_of(block.data()), own.range.address + 256);
    write(stream, block.data(), block.size(), 1);
    EXPECT_EQ(device.statistics().held_bytes, 0U);
  }
  driver_->free_chunk(own.range.address);  // A violation unless the arena waited for the write.
  EXPECT_THAT([&] { std::ignore = device.wrap_memory(nullptr, 1_MiB); },
              throws_error(ErrorCode::invalid_argument));
  EXPECT_THAT([&] { std::ignore = device.reserve(0); }, throws_error(ErrorCode::invalid_argument));
}

TEST_P(Arenas, OneOfTheHeapsOwnBlocksCanBeWrapped) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  Array<char> outer{device, 4_MiB, stream};
  const Arena arena = device.wrap_memory(outer.data(), outer.size());
  Array<char> inner{device, 1_KiB, stream, {.arena = &arena}};
  ASSERT_EQ(inner.data(), outer.data());
  inner.reset();
  EXPECT_EQ(arena.statistics().live_bytes, 0U);
  EXPECT_EQ(device.statistics().live_bytes, 4_MiB);
}

TEST_P(Arenas, FragmentsOfAReservationJoinWhereTheDriverCanAlias) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const Arena arena = device.reserve(12_MiB);
  const AllocateOptions inside{.arena = &arena};
  std::array<Array<char>, 3> blocks;
  for (auto& block : blocks) block = {device, 4_MiB, stream, inside};
  blocks[0].reset();
  blocks[2].reset();
  ASSERT_EQ(device.would_fit(8_MiB, inside), driver_->capabilities().aliases_pages);
  if (driver_->capabilities().aliases_pages) {
    Array<char> joined{device, 8_MiB, stream, inside};
    write(stream, joined.data(), 8_MiB, 1);
    EXPECT_TRUE(holds(stream, joined.data(), 8_MiB, 1));
    joined.declare_use(device.make_stream());
    EXPECT_TRUE(detail::find_block(detail::Access::core(device), detail::address_of(joined.data()) + 7_MiB));
    joined.reset();
    EXPECT_EQ(arena.statistics().live_bytes, 4_MiB);
  }
}

TEST_P(Arenas, EachOfManyWithinEachOtherGetsItsOwnBlocksBack) {
  const Device device = open();
  const Stream stream = device.make_stream();
  std::vector<Arena> arenas{device.reserve(2_MiB)};
  std::vector<Array<char>> blocks;
  // Each arena has two more in its blocks, so the first blocks of six start at one address.
  for (std::size_t index = 0; index < 63; ++index) {
    const std::size_t bytes = arenas[index].capacity_bytes() / 2;
    for (int half = 0; half < 2; ++half) {
      Array<char>& block =
          blocks.emplace_back(device, bytes, stream, AllocateOptions{.arena = &arenas[index]});
      arenas.push_back(device.wrap_memory(block.data(), bytes));
    }
  }
  for (; !blocks.empty(); blocks.pop_back()) {
    const Arena& parent = arenas[(blocks.size() - 1) / 2];
    const std::size_t live_blocks = parent.statistics().live_blocks;
    blocks.back().reset();
    ASSERT_EQ(parent.statistics().live_blocks, live_blocks - 1);
  }
  arenas.clear();
  device.trim({.wait = true});
  EXPECT_TRUE(detail::Access::core(device).arenas().empty());
}

PLIMSOLL_RUN_ON(Arenas, pointer_rigs);

}  // namespace
}  // namespace plimsoll::test
