#include <cstring>
#include <deque>
#include <random>

#include "common/labels.hpp"
#include "common/manual_driver.hpp"
#include "common/rig.hpp"
#include "library/driver/catalog.hpp"
#include "library/transfer/packer.hpp"

namespace plimsoll::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes noise(std::size_t count, unsigned seed) {
  Bytes period(65521);
  std::ranges::generate(
      period, [random = std::mt19937{seed}]() mutable { return static_cast<std::uint8_t>(random()); });
  Bytes bytes;
  while (bytes.size() < count) bytes.insert(bytes.end(), period.begin(), period.end());
  bytes.resize(count);
  return bytes;
}

/// Memory of any sort, and what it should hold.
struct Space {
  Bytes expected;
  Bytes ordinary{};
  Stream stream{};
  Block block{};

  [[nodiscard]] Target at(std::size_t offset) {
    return stream ? Target{block, offset} : Target{&ordinary[offset]};
  }
};

class Copies : public Rig {
 protected:
  void TearDown() override {
    for (const Space& space : spaces_) {
      if (!space.stream) continue;
      space.stream.synchronize();
      space.stream.device().deallocate(space.block, space.stream);
    }
    spaces_.clear();
    // A simulated device cannot see an order that passes through another vendor. As it runs nothing before it
    // must, a missing order shows in the data.
    for (const std::string& violation :
         gpu_ != nullptr && has_stranger_ ? gpu_->take_violations() : std::vector<std::string>{}) {
      EXPECT_THAT(violation, HasSubstr("races"));
    }
    Rig::TearDown();
  }

  /// Without a device it is ordinary host memory.
  Space& add_space(std::size_t bytes, const Device& device = {}, MemoryKind kind = MemoryKind::device) {
    Space& space = spaces_.emplace_back(Space{noise(bytes, static_cast<unsigned>(spaces_.size()))});
    if (!device) {
      space.ordinary = space.expected;
      return space;
    }
    space.stream = device.make_stream();
    space.block = device.allocate_block(bytes, space.stream, {.kind = kind});
    space.stream.copy(space.block, space.expected.data(), bytes);
    space.stream.synchronize();
    return space;
  }

  static testing::AssertionResult is_as_expected(Space& space, const Stream& stream) {
    Bytes found(space.expected.size());
    stream.copy(found.data(), space.at(0), found.size());
    stream.synchronize();
    if (found == space.expected) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "byte " << std::ranges::mismatch(found, space.expected).in1 - found.begin() << " differs";
  }

  /// Another vendor's device, which like CUDA needs pinned memory to keep copies in order.
  Device open_stranger() {
    has_stranger_ = true;
    return open_on(std::make_shared<ManualDriver>(Ability::plain_allocations,
                                                  [](DeviceInfo& info, detail::Capabilities& capabilities) {
                                                    info.name = "stranger:0";
                                                    capabilities.orders_pageable_copies = false;
                                                  }));
  }

  std::deque<Space> spaces_;
  bool has_stranger_ = false;
};

TEST_P(Copies, AnyMixOfShapesAndPlacesMatchesAModel) {
  constexpr std::size_t space_bytes = 600_KiB;
  const Device device = open();
  const std::array streams{device.make_stream(), open_stranger().make_stream()};
  add_space(space_bytes);
  add_space(space_bytes);
  add_space(space_bytes, device);
  add_space(space_bytes, device);
  if (device.info().has(MemoryKind::pinned)) add_space(space_bytes, device, MemoryKind::pinned);
  add_space(space_bytes, streams[1].device());
  add_space(space_bytes, streams[1].device(), MemoryKind::pinned);
  add_space(space_bytes, open_on(detail::open_driver("host:1", true)));

  std::mt19937 random{11};
  const auto below = [&](std::size_t limit) { return random() % limit; };
  for (int round = 0; round < 240; ++round) {
    const Stream& stream = streams[below(4) == 0 ? 1 : 0];
    const std::size_t first = below(spaces_.size());
    Space& to = spaces_[first];
    Space& from = spaces_[(first + 1 + below(spaces_.size() - 1)) % spaces_.size()];
    const auto model = [&](std::size_t to_offset, std::size_t from_offset, std::size_t bytes) {
      std::copy_n(from.expected.data() + from_offset, bytes, to.expected.data() + to_offset);
    };
    const std::size_t to_offset = below(1000);
    const std::size_t from_offset = below(1000);
    if (round % 4 == 0) {
      const std::size_t bytes = below(space_bytes - 1000) >> below(12);
      stream.copy(to.at(to_offset), from.at(from_offset), bytes);
      model(to_offset, from_offset, bytes);
    } else if (round % 4 == 1) {
      const Extent extent{1 + below(900), 1 + below(12), 1 + below(4)};
      const auto any_pitch = [&] {
        const std::size_t row_bytes = extent.row_bytes + (below(2) * below(300));
        return Pitch{row_bytes, (row_bytes * extent.rows) + (below(2) * below(999))};
      };
      const Pitch to_pitch = any_pitch();
      const Pitch from_pitch = any_pitch();
      stream.copy(to.at(to_offset), to_pitch, from.at(from_offset), from_pitch, extent);
      for (std::size_t row = 0; row < extent.rows * extent.slices; ++row) {
        const auto start = [&](Pitch pitch) {
          return (row / extent.rows * pitch.slice_bytes) + (row % extent.rows * pitch.row_bytes);
        };
        model(to_offset + start(to_pitch), from_offset + start(from_pitch), extent.row_bytes);
      }
    } else if (round % 4 == 2) {
      std::vector<Piece> pieces;
      for (std::size_t offset = to_offset; pieces.size() < 20; offset += pieces.back().bytes + below(3)) {
        const std::size_t source = below(space_bytes / 2);
        pieces.push_back({to.at(offset), from.at(source), below(9000)});
        model(offset, source, pieces.back().bytes);
      }
      stream.copy(pieces);
    } else {
      const Bytes pattern = noise(std::array{1U, 4U, 24U, 128U}[below(4)], static_cast<unsigned>(round));
      const std::size_t count = below(3000);
      stream.fill(to.at(to_offset), pattern.data(), pattern.size(), count);
      for (std::size_t index = 0; index < count; ++index)
        std::ranges::copy(pattern, &to.expected[to_offset + (index * pattern.size())]);
    }
    ASSERT_TRUE(is_as_expected(to, stream)) << "round " << round;
  }
}

TEST_P(Copies, LargeOnesCrossVendorsInStreamOrder) {
  constexpr std::size_t bytes = 13_MiB + 3;
  const Device device = open();
  const Stream stream = device.make_stream();
  const Stream far_stream = open_stranger().make_stream();
  Space& near = add_space(bytes, device);
  Space& far = add_space(bytes, far_stream.device());
  Space& back = add_space(bytes, device);
  const Bytes contents = noise(bytes, 99);
  Bytes source(bytes);
  Bytes result(bytes);
  bool has_arrived = false;
  stream.enqueue([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    std::ranges::copy(contents, source.begin());
  });
  stream.copy(near.block, source.data(), bytes);
  stream.copy(far.block, near.block, bytes);
  stream.copy(back.block, far.block, bytes);
  stream.copy(result.data(), back.block, bytes);
  stream.enqueue([&] { has_arrived = result == contents; });
  stream.synchronize();
  EXPECT_TRUE(has_arrived);
  EXPECT_EQ(device.transfers(Route::relayed).bytes, device.info().host_accessible ? 0 : 2 * bytes);
  EXPECT_EQ(system().statistics().live_bytes, 0U) << "staging memory was left behind";
}

TEST_P(Copies, LargeOnesNeitherWaitNorTouchOrdinaryMemoryEarly) {
  constexpr std::size_t bytes = 21_MiB + 1;
  const Device device = open();
  const Stream stream = device.make_stream();
  Space& space = add_space(bytes, device);
  const Bytes contents = noise(bytes, 98);
  Bytes source(bytes);
  Bytes result(bytes);
  Gate gate{stream};
  for (int round = 0; round < 2; ++round) {
    stream.copy(space.block, source.data(), bytes);
    stream.copy(result.data(), space.block, bytes);
  }
  std::ranges::copy(contents, source.begin());
  gate.open();
  stream.synchronize();
  EXPECT_TRUE(result == contents);
}

TEST_P(Copies, EachIsCountedByItsRoute) {
  const Device device = open();
  const Stream stream = device.make_stream();
  Space& host = add_space(4_MiB);
  Space& first = add_space(4_MiB, device);
  const auto route_of = [&](Target to, Source from) {
    std::array<TransferCount, 9> before;
    for (std::size_t route = 0; route < before.size(); ++route)
      before[route] = device.transfers(static_cast<Route>(route));
    stream.copy(to, from, 2_MiB);
    stream.synchronize();
    std::vector<Route> routes;
    for (std::size_t route = 0; route < before.size(); ++route) {
      const TransferCount now = device.transfers(static_cast<Route>(route));
      if (now.transfers == before[route].transfers) continue;
      EXPECT_EQ(now.bytes, before[route].bytes + 2_MiB);
      routes.push_back(static_cast<Route>(route));
    }
    return routes;
  };
  using testing::ElementsAre;
  const bool is_shared = device.info().host_accessible;
  const bool is_direct = driver_->capabilities().orders_pageable_copies;
  EXPECT_THAT(route_of(first.block, first.block), ElementsAre(Route::none));
  EXPECT_THAT(route_of(host.at(2_MiB), host.at(0)), ElementsAre(Route::host));
  EXPECT_THAT(route_of(first.at(2_MiB), first.block), ElementsAre(Route::within_device));
  const Route upload = is_shared ? Route::host : Route::to_device;
  const Route download = is_shared ? Route::host : Route::from_device;
  // Where tasks hold each other up, the route depends on how soon the stream is seen to be idle.
  if (driver_->capabilities().waits_side_by_side) {
    EXPECT_THAT(route_of(first.block, host.at(0)), ElementsAre(is_direct ? upload : Route::staged_to_device));
    EXPECT_THAT(route_of(host.at(0), first.block),
                ElementsAre(is_direct ? download : Route::staged_from_device));
  }
  if (!device.info().has(MemoryKind::pinned)) return;
  Space& pinned = add_space(2_MiB, device, MemoryKind::pinned);
  EXPECT_THAT(route_of(first.block, pinned.block), ElementsAre(upload));
  EXPECT_THAT(route_of(pinned.block, first.block), ElementsAre(download));
}

TEST_P(Copies, ABadOneIsRefusedWholeAndByName) {
  const Device device = open();
  const Stream stream = device.make_stream();
  Space& host = add_space(4_KiB);
  Space& small = add_space(1000, device);
  const auto refused = [](const char* text) { return throws_error(ErrorCode::invalid_argument, text); };
  EXPECT_THAT([&] { stream.copy({{small.block, host.at(0), 10}, {small.at(990), host.at(0), 11}}); },
              refused("10 bytes left"));
  EXPECT_THAT([&] { stream.copy(small.block, nullptr, 1); }, refused("null"));
  EXPECT_THAT([&] { stream.copy(small.at(1), small.block, 2); }, refused("overlap"));
  EXPECT_THAT([&] { stream.copy(detail::pointer_to(small.block.id), host.at(0), 1_TiB); },
              refused("past the end"));
  EXPECT_THAT([&] { stream.copy(small.block, {8}, host.at(0), {}, {9, 2}); }, refused("too small"));
  EXPECT_THAT([&] { stream.copy(small.block, {992}, host.at(0), {}, {9, 2}); }, refused("past the end"));
  EXPECT_THAT([&] { stream.fill(small.block, host.expected.data(), 129, 1); }, refused("1 to 128"));
  EXPECT_THAT([&] { stream.fill(small.block, host.expected.data(), 2, SIZE_MAX); },
              refused("more than any memory"));
  stream.copy(nullptr, nullptr, 0);
  EXPECT_TRUE(is_as_expected(small, stream));
}

// These rigs have the same threads as others, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_PARAMETERS(Copies, "manual cuda_plain hip", "skip_tsan");
PLIMSOLL_RUN_ON(Copies, all_rigs);

using DeepQueues = Copies;

// It has one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(DeepQueues, "skip_tsan");

TEST_P(DeepQueues, OfAnotherDeviceHoldBoundedStaging) {
  const Stream stream = open().make_stream();
  Space& far = add_space(8_MiB, open_stranger());
  for (int round = 0; round < 60; ++round) stream.copy(far.block, far.expected.data(), 8_MiB);
  EXPECT_LE(system().statistics().held_bytes, 200_MiB);
  EXPECT_TRUE(is_as_expected(far, stream));
}

PLIMSOLL_RUN_ON(DeepQueues, std::vector<std::string>{"manual"});

using HeldQueues = Copies;

TEST_P(HeldQueues, HoldUpNeitherTheCallerNorAnotherStream) {
  const Device host = open_on(detail::open_driver("host:1", true));
  const Stream held = host.make_stream();
  const Device device = open();
  Space& first = add_space(8_MiB, device);
  Space& second = add_space(8_MiB, device);
  Gate gate{held};
  for (int round = 0; round < 38; ++round) held.copy(first.block, first.expected.data(), 8_MiB);
  EXPECT_TRUE(is_as_expected(second, host.make_stream()));
  gate.open();
  EXPECT_TRUE(is_as_expected(first, held));
  if (gpu_ != nullptr) {
    EXPECT_THAT(gpu_->take_violations(), testing::Each(HasSubstr("races")));
  }
}

PLIMSOLL_RUN_ON(HeldQueues, std::vector<std::string>{"cuda_stand_in"});

using Peers = Copies;

TEST_P(Peers, CopyStraightToEachOther) {
  const Device first = open();
  const Device second = open_on(detail::open_driver(std::string{driver_->family()} + ":1", true));
  Space& from = add_space(3_MiB, first);
  Space& to = add_space(3_MiB, second);
  for (const Stream& stream : {first.make_stream(), second.make_stream()}) {
    stream.fill(to.block, "", 1, 3_MiB);
    stream.copy(to.block, from.block, 3_MiB);
    to.expected = from.expected;
    EXPECT_TRUE(is_as_expected(to, stream));
    EXPECT_EQ(stream.device().transfers(Route::peer).bytes, 3_MiB);
  }
}

PLIMSOLL_RUN_ON(Peers, std::vector<std::string>{"cuda_stand_in", "hip"});

// It has one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(Packing, "skip_tsan");

TEST(Packing, LoadsCoverAnyListExactly) {
  std::mt19937 random{5};
  const auto below = [&](std::size_t limit) { return random() % limit; };
  const Bytes source = noise(24_MiB, 1);
  const auto run = [](const std::vector<detail::Copy>& copies) {
    for (const detail::Copy& copy : copies) {
      for (std::size_t row = 0; row < copy.count; ++row) {
        std::memcpy(detail::pointer_to(copy.rows(row, 1).to), detail::pointer_to(copy.rows(row, 1).from),
                    copy.bytes);
      }
    }
  };
  for (int round = 0; round < 12; ++round) {
    Bytes packed(source.size());
    Bytes direct(source.size());
    std::vector<detail::Copy> copies;
    for (std::size_t offset = below(16); offset < 12_MiB;
         offset += copies.back().count * copies.back().to_pitch) {
      const std::size_t bytes = 1 + (below(5_MiB) >> below(20));
      copies.push_back({detail::address_of(&packed[offset]), detail::address_of(&source[below(99)]), bytes,
                        1 + below(std::min<std::size_t>(10_MiB / bytes, 500)), bytes + below(9),
                        bytes + below(9)});
    }
    detail::Packer packer{copies, detail::Packer::AlignWith::target};
    Bytes slab(packer.slab_bytes());
    while (!packer.is_done()) {
      const auto [into_slab, out_of_slab] = packer.next(detail::address_of(slab.data()));
      ASSERT_LE(into_slab.back().to + into_slab.back().total_bytes(),
                detail::address_of(slab.data()) + slab.size());
      run(into_slab);
      run(out_of_slab);
    }
    for (detail::Copy& copy : copies)
      copy.to += detail::address_of(direct.data()) - detail::address_of(packed.data());
    run(copies);
    ASSERT_TRUE(packed == direct) << "round " << round;
  }
}

}  // namespace
}  // namespace plimsoll::test
