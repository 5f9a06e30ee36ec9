// The places of oneMKL's blocks in lent memory. tests/library/driver/intel has the tests with oneMKL itself.

#include "library/onemkl/onemkl_loan.hpp"

#include <gtest/gtest.h>

#include <random>

#include "library/device/access.hpp"

namespace plimsoll::test {
namespace {

using detail::OnemklLoan;

/// Makes the seed's requests and frees, and checks each block that gets an address. `timing` decides when the
/// late frees arrive.
void play_onemkl_requests(OnemklLoan& loan, unsigned seed, unsigned timing) {
  std::mt19937 requests{seed};
  std::mt19937 delays{timing};
  struct Block {
    OnemklLoan::Place place;
    std::size_t bytes;
  };
  std::vector<Block> live;
  std::vector<Block> late;
  const detail::Range memory = loan.terms().memory;
  loan.begin_calls();
  for (int step = 0; step < 60; ++step) {
    if (!late.empty() && delays() % 2 == 0) {
      loan.release(late.back().place.offset, true);
      late.pop_back();
    }
    if (!live.empty() && requests() % 2 == 0) {
      std::swap(live[requests() % live.size()], live.back());
      if (requests() % 3 == 0) {
        late.push_back(live.back());
      } else {
        loan.release(live.back().place.offset, false);
      }
      live.pop_back();
      continue;
    }
    const std::size_t bytes = 1 + (requests() % 20'000);
    const std::size_t alignment = std::size_t{256} << (requests() % 5);
    const OnemklLoan::Place place = loan.place(bytes, alignment);
    if (memory.bytes != 0) {
      ASSERT_EQ(place.address % alignment, 0U);
      ASSERT_TRUE(place.address >= memory.address && place.address + bytes <= memory.end());
      for (const auto* blocks : {&live, &late}) {
        for (const Block& other : *blocks) {
          ASSERT_TRUE(place.address + bytes <= other.place.address ||
                      other.place.address + other.bytes <= place.address);
        }
      }
    }
    live.push_back({place, bytes});
  }
}

TEST(OnemklLoan, TheMeasuredNeedServesAtAnyAddressAndWhateverTheTimingOfLateFrees) {
  const Device host = Device::open("host");
  detail::DeviceCore& core = detail::Access::core(host);
  for (unsigned seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    OnemklLoan measured{core, {}};
    play_onemkl_requests(measured, seed, 1);
    // Nothing touches the memory, so any address will do.
    const detail::Range memory{std::size_t{256} * (1000 + seed), measured.need().workspace_bytes};
    OnemklLoan lent{core, {.memory = memory, .may_use_heap = false, .wait_for_work = [] {}}};
    play_onemkl_requests(lent, seed, 2);
    EXPECT_EQ(lent.need().workspace_bytes, memory.bytes);
  }
}

TEST(OnemklLoan, WaitsOnlyBeforeMemoryThatWorkMayHaveUsed) {
  const Device host = Device::open("host");
  int waits = 0;
  OnemklLoan loan{detail::Access::core(host), {.memory = {4096, 4096}, .wait_for_work = [&] { ++waits; }}};
  loan.begin_calls();
  EXPECT_EQ(loan.place(8192, 256).address, 0U);
  loan.release(0, false);
  EXPECT_EQ(waits, 0);

  const std::size_t first = loan.place(256, 256).offset;
  loan.place(256, 256);
  EXPECT_EQ(waits, 1);
  loan.release(first, false);
  EXPECT_EQ(loan.place(256, 256).offset, first);
  EXPECT_EQ(waits, 2);
}

TEST(OnemklLoan, WaitsAgainForABlockThatWasFreedDuringAWait) {
  const Device host = Device::open("host");
  std::function<void()> meanwhile = [] {};
  OnemklLoan loan{detail::Access::core(host),
                  {.memory = {4096, 4096}, .wait_for_work = [&] { meanwhile(); }}};
  const std::size_t first = loan.place(256, 256).offset;
  loan.begin_calls();
  // So does another thread that queues a transform and destroys its descriptor.
  meanwhile = [&] { loan.release(first, false); };
  loan.place(256, 256);

  bool has_waited = false;
  meanwhile = [&] { has_waited = true; };
  EXPECT_EQ(loan.place(256, 256).offset, first);
  EXPECT_TRUE(has_waited);
}

}  // namespace
}  // namespace plimsoll::test
