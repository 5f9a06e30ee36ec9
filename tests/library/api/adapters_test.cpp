// The adapters that stand in for an allocator whose frees wait for the device.

#include <plimsoll/blocking.hpp>
#include <plimsoll/pmr.hpp>
#include <set>

#include "common/rig.hpp"
#include "library/device/access.hpp"
#include "library/malloc/malloc.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::test {
namespace {

using VendorRules = Rig;

TEST_P(VendorRules, ReadyMemoryWaitsForNoStreamAndItsFreeForAll) {
  const Device device = open(64_MiB);
  const Stream held = device.make_stream();
  const Stream other = device.make_stream();
  void* earlier = device.allocate(8_MiB, held);
  Gate gate{held};
  write(held, earlier, 8_MiB, 1);
  device.deallocate(earlier, held);

  void* block = detail::allocate_ready(device, 8_MiB, {});
  write(other, block, 8_MiB, 2);
  EXPECT_TRUE(holds(other, block, 8_MiB, 2));
  const std::uint8_t& seen = read_later(held, block);
  auto freeing = std::async(std::launch::async, [&] { detail::deallocate_blocking(device, block); });
  gate.open();
  freeing.get();
  EXPECT_EQ(seen, 2);
  EXPECT_EQ(device.statistics().live_bytes, 0U);
}

TEST_P(VendorRules, PmrKeepsFreedMemoryFromOthersWhileWorkUsesIt) {
  const Device device = open();
  const Stream stream = device.make_stream();
  PmrResource resource{device, "", MemoryKind::pinned};
  void* first = resource.allocate(4096);
  Gate gate{stream};
  write(stream, first, 4096, 1);
  resource.deallocate(first, 4096);
  const std::pmr::vector<char> second(4096, 2, &resource);
  gate.open();
  stream.synchronize();
  EXPECT_THAT(second, testing::Each(2));
}

PLIMSOLL_RUN_ON(VendorRules, std::vector<std::string>{"cuda", "hip_plain"});

/// Spaces last for ever, so these take the process's device.
class VendorMallocs : public Rig {
 protected:
  void TearDown() override {}  // The device keeps its memory.

  static auto push_pinned(const Device& device) {
    detail::malloc_heap::push_pool(
        detail::MallocPool::open(&detail::Access::core(device), detail::MallocKind::pinned));
    return detail::ScopeExit{detail::malloc_heap::pop_pool};
  }
};

TEST_P(VendorMallocs, AFreedObjectIsNotHandedOutWhileWorkUsesIt) {
  namespace heap = detail::malloc_heap;
  const Device device = Device::open("cuda:1");
  const Stream stream = device.make_stream();
  const auto pushed = push_pinned(device);
  for (const bool has_neighbour : {false, true}) {
    for (const std::size_t bytes : {std::size_t{100}, 100_KiB}) {
      const Address neighbour = has_neighbour ? heap::allocate(bytes, nullptr) : 0;
      const Address first = heap::allocate(bytes, nullptr);
      Gate gate{stream};
      stream.fill(static_cast<char*>(detail::pointer_to(first)), 1, bytes);
      EXPECT_TRUE(heap::free(first));
      const Address second = heap::allocate(bytes, nullptr);
      const std::span values{static_cast<char*>(detail::pointer_to(second)), bytes};
      std::ranges::fill(values, 2);
      gate.open();
      stream.synchronize();
      EXPECT_EQ(std::ranges::count(values, 2), bytes);
      heap::free(second);
      heap::free(neighbour);
    }
  }
}

TEST_P(VendorMallocs, PendingFreesAreBoundedAndStillTellMisuse) {
  namespace heap = detail::malloc_heap;
  const auto pushed = push_pinned(Device::open("cuda:1"));
  const Address lasting = heap::allocate(16, nullptr);
  std::set<Address> seen;
  Address object = 0;
  for (int round = 0; round < 10'000; ++round) {
    seen.insert(object = heap::allocate(16, nullptr));
    heap::free(object);
  }
  EXPECT_LT(seen.size(), 9'000U);
  EXPECT_THAT([&] { heap::free(object); }, throws_error(ErrorCode::double_free));
  heap::free(lasting);
  EXPECT_EQ(Device::open("system").statistics().live_bytes, 0U);
}

PLIMSOLL_RUN_ON(VendorMallocs, std::vector<std::string>{"cuda_stand_in"});

}  // namespace
}  // namespace plimsoll::test
