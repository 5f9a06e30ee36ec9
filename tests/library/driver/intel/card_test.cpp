// What Intel's driver shows of its cards in simulation. No command executes, so no test reads a result.

#include <future>

#include "common/labels.hpp"
#include "library/driver/intel/fixture.hpp"
#include "library/driver/intel/survey.hpp"

namespace plimsoll::test {
namespace {

using namespace plimsoll::literals;
using namespace std::chrono_literals;
using IntelCard = OnSycl;
using IntelTiles = OnSycl;

PLIMSOLL_LABEL_SUITE(IntelCard, "card");

TEST_F(IntelCard, IsAGpuThatMapsPages) {
  EXPECT_TRUE(device_.info().is_gpu);
  EXPECT_TRUE(device_.info().maps_pages);
  EXPECT_EQ(device_.info().shares_host_memory, !is_arc() && !is_max());

  const std::size_t before = intel_simulation().page_bytes;
  const Array<std::byte> block{device_, 64_MiB, stream_};
  EXPECT_EQ(intel_simulation().page_bytes - before, device_.statistics().held_bytes);
  // oneMKL asks this of its operands.
  EXPECT_EQ(sycl::get_pointer_type(block.data() + 40_MiB, queue().get_context()), sycl::usm::alloc::device);
}

TEST_F(IntelCard, RefusesABlockThatItsKernelsCannotAddress) {
  const std::size_t cap = device_.info().largest_block_bytes;
  if (!is_max()) {
    EXPECT_LE(cap, 4_GiB);
  }
  ASSERT_NE(cap, 0U);
  const std::size_t pages = intel_simulation().pages;
  EXPECT_THROW(static_cast<void>(device_.allocate(cap + 1, stream_)), OutOfMemory);
  EXPECT_EQ(intel_simulation().pages, pages);
}

TEST_F(IntelCard, MemoryThatPendingWorkUsesGoesToNoOtherStream) {
  const Stream other = device_.make_stream();
  void* const first = device_.allocate(8_MiB, stream_);
  intel_simulation().is_busy = true;
  queue().memset(first, 0, 8_MiB);
  device_.deallocate(first, stream_);
  void* const second = device_.allocate(8_MiB, other);
  intel_simulation().is_busy = false;
  EXPECT_NE(first, second);
  device_.deallocate(second, other);
}

TEST_F(IntelCard, FencesLeaveTheEventOfTheProgramsBarrierValid) {
  Array<std::byte> block{device_, 256, stream_};
  queue().memset(block.data(), 0, 4).wait();
  for (int round = 0; round < 30; ++round) {
    std::vector<Buffer<int>> buffers;
    while (buffers.size() < 4)
      buffers.emplace_back(Buffer<int>::uninitialized(100, stream_)).write(stream_).close();
    sycl::event own = queue().submit([](sycl::handler& group) { group.ext_oneapi_barrier(); });
    stream_.synchronize();
    for (; !buffers.empty(); buffers.pop_back()) {
      static_cast<void>(buffers.back().read_host());
      device_.trim();
      queue().memset(block.data(), 0, 4).wait();
    }
    own.wait();  // The runtime aborts if it has reused the event.
  }
}

TEST_F(IntelCard, ADotLeavesTheProgramsBarriersValid) {
  math::Operation dot{device_, math::dot<float>(100'000)};
  Array<float> x{device_, 100'000, stream_};
  Array<float> sum{device_, 1, stream_};
  expect_kept_barriers_to_survive([&] { dot.run(stream_, {.x = x, .y = x, .result = sum}); });
}

TEST_F(IntelCard, ALackOfAddressesIsOutOfMemoryAndPasses) {
  // A heap reserves its addresses once, so this needs one that has none yet.
  const sycl::queue own{sycl::context{queue().get_device()}, queue().get_device()};
  const Device device = open_device(own);
  const Stream stream = device.make_stream();
  intel_simulation().largest_reservation_bytes = 0;
  EXPECT_THROW(static_cast<void>(device.allocate(64_MiB, stream)), OutOfMemory);
  intel_simulation().largest_reservation_bytes = 1_GiB;
  EXPECT_NO_THROW(device.deallocate(device.allocate(64_MiB, stream), stream));
  intel_simulation().largest_reservation_bytes = SIZE_MAX;
}

TEST_F(IntelCard, AWaitForAHungCardEnds) {
  Array<std::byte> block{device_, 1_MiB, stream_};
  intel_simulation().is_hung = true;
  queue().memset(block.data(), 0, block.size());
  EXPECT_THAT([&] { stream_.synchronize(); }, throws_with<Error>("has hung"));
  intel_simulation().is_hung = false;
}

TEST_F(IntelCard, AnFftWritesItsTablesAfterEarlierWorkAndOnlyOnce) {
  if (!is_max()) return;  // The other cards' kernels for this length need no tables.
  math::Operation fft{device_, math::fft<std::complex<float>>({.lengths = {1 << 20}, .in_place = true})};
  Array<std::complex<float>> x{device_, 1 << 20, stream_};
  Array<std::byte> state{device_, fft.needs().state_bytes, stream_};
  ASSERT_NE(state.size(), 0U);
  const auto launches_of_a_run = [&] {
    const std::size_t before = intel_simulation().kernel_launches;
    fft.run(stream_, {.x = x}, {.state = state});
    stream_.synchronize();
    return intel_simulation().kernel_launches - before;
  };

  // This stands for work that is still using the state's memory.
  std::promise<void> gate;
  queue().submit([&](sycl::handler& group) {
    group.host_task([opened = gate.get_future().share()] { opened.wait(); });
  });
  const std::size_t before = intel_simulation().kernel_launches;
  auto first = std::async(std::launch::async, launches_of_a_run);
  first.wait_for(300ms);
  EXPECT_EQ(intel_simulation().kernel_launches, before);
  gate.set_value();
  const std::size_t with_tables = first.get();
  EXPECT_LT(launches_of_a_run(), with_tables);
}

TEST_F(IntelCard, OperationsTakeOnlyTheWorkspaceThatTheyDeclare) {
  using math::dense;
  using Complex = std::complex<float>;
  const math::Matrix square = dense(300, 300);
  const math::Matrix lower = square.triangular(math::Triangle::lower);
  const math::Matrix large = dense(4096, 4096);
  Survey survey{stream_, 128_MiB};
  Survey unordered{wrap_queue(device_, {queue().get_context(), queue().get_device()}), 128_MiB};
  for (const math::Description& description :
       {math::gemm<float>(dense(32, 200'000), dense(200'000, 32), dense(32, 32)),
        math::gemm<Complex>(dense(1, 300), dense(300, 1), dense(1, 1)),
        math::syrk<float>(large.transposed(), large.symmetric(math::Triangle::lower)),
        math::symm<float>(square.symmetric(math::Triangle::lower), square, square), math::dot<float>(100'000),
        math::trmv<float>(lower), math::trsv<float>(lower, 3), math::lu<float>(square),
        math::fft<Complex>({.lengths = {100'003}})}) {
    for (const Excess& excess : {survey.of(description), unordered.of(description)}) {
      EXPECT_EQ(excess.driver_allocations, 0U) << name_of(description.kind);
      EXPECT_EQ(excess.heap_bytes, 0U) << name_of(description.kind);
    }
  }
  EXPECT_EQ(held_by("oneMKL pool"), is_arc() ? 8_MiB : 0);
  // The pinned memory of the first factorisation serves the next.
  EXPECT_EQ(survey.of(math::lu<float>(square)).pinned_bytes, 0U);
}

/// It runs under `plimsoll run`, with a budget of 16 MiB.
PLIMSOLL_LABEL_SUITE(IntelUnderBudget, "under_budget");

TEST(IntelUnderBudget, ABufferOverAVectorCounts) {
  sycl::queue queue;
  const auto use = [&](std::size_t bytes) {
    std::vector<char> values(bytes);
    sycl::buffer<char> buffer{values};
    char first = 0;
    queue.submit([&](sycl::handler& group) {
      group.copy(sycl::accessor{buffer, group, sycl::range<1>{1}, sycl::read_only}, &first);
    });
    queue.wait_and_throw();
  };
  EXPECT_NO_THROW(use(12_MiB));
  EXPECT_NO_THROW(use(12_MiB));
  if (std::getenv("PLIMSOLL_TEST_OVERFLOWS") != nullptr) {
    EXPECT_NO_THROW(use(20_MiB));
  } else {
    EXPECT_THROW(use(20_MiB), sycl::exception);
  }
}

PLIMSOLL_LABEL_SUITE(IntelTiles, "tiles");

TEST_F(IntelTiles, EachTileHasABudgetOfItsOwn) {
  // Level Zero shows the tiles as devices, or as parts of one.
  std::vector<sycl::device> tiles = queue().get_device().get_platform().get_devices();
  if (tiles.size() == 1) {
    tiles = tiles[0].create_sub_devices<sycl::info::partition_property::partition_by_affinity_domain>(
        sycl::info::partition_affinity_domain::numa);
  }
  ASSERT_EQ(tiles.size(), 2U);
  const Device first = open_device(sycl::queue{tiles[0]});
  const Device second = open_device(sycl::queue{tiles[1]});
  const Device first_again = open_device(sycl::queue{sycl::context{tiles[0]}, tiles[0]});
  first.set_budget(64_MiB);
  second.set_budget(64_MiB);

  const Array<std::byte> on_first{first, 48_MiB, first.default_stream()};
  EXPECT_TRUE(second.would_fit(48_MiB));
  EXPECT_FALSE(first_again.would_fit(48_MiB));
}

}  // namespace
}  // namespace plimsoll::test
