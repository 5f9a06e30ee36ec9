#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Control = Rig;
using namespace std::chrono_literals;

TEST_P(Control, TheErrorGivesTheRequestTheBudgetTheHoldersAndTheCure) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  const Array<char> matrix{device, 40_MiB, stream, {.label = "matrix"}};
  const Array<char> first{device, 4_MiB, stream, {.label = "line\nbreak"}};
  const Array<char> second{device, 4_MiB, stream, {.label = "line\nbreak"}};
  try {
    std::ignore = device.allocate(30_MiB, stream, {.label = "workspace"});
    FAIL() << "it fit";
  } catch (const OutOfMemory& error) {
    EXPECT_THAT(
        error.what(),
        HasSubstr("cannot allocate 30 MiB for \"workspace\". The budget is 64 MiB; a budget of 78 MiB"));
    EXPECT_THAT(error.what(), HasSubstr("Largest holders: \"matrix\" 40 MiB, \"line\\nbreak\" 8 MiB"));
    EXPECT_EQ(error.shortage().budget_bytes, 64_MiB);
    device.set_budget(error.shortage().needed_budget_bytes - 1);
    EXPECT_FALSE(device.would_fit(30_MiB));
    device.set_budget(error.shortage().needed_budget_bytes);
  }
  EXPECT_NE(device.allocate(30_MiB, stream), nullptr);
  EXPECT_THAT(device.holders(),
              testing::ElementsAre(testing::FieldsAre("matrix", 40_MiB, 1), testing::FieldsAre("", 30_MiB, 1),
                                   testing::FieldsAre("line\nbreak", 8_MiB, 2)));
}

TEST_P(Control, LoweringTheBudgetReleasesWhatItCanAndOtherwiseFails) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  const Array<char> kept{device, 16_MiB, stream};
  {
    Array<char> busy{device, 48_MiB, stream};
    write(stream, busy.data(), 48_MiB, 1);
  }
  EXPECT_THAT([&] { device.set_budget(14_MiB); },
              testing::ThrowsMessage<OutOfMemory>(HasSubstr("a budget of 16 MiB")));
  EXPECT_EQ(device.budget_bytes(), 64_MiB);
  device.set_budget(17_MiB);
  EXPECT_EQ(device.statistics().held_bytes, 16_MiB);
  device.set_budget(Budget::percent(25));
  EXPECT_EQ(device.budget_bytes(), device.info().total_bytes / 4);
  device.set_budget(Budget::free_now());
  EXPECT_THAT(device.budget_bytes(),
              testing::AllOf(testing::Gt(16_MiB), testing::Le(device.info().total_bytes)));
}

TEST_P(Control, StatisticsPutEachByteInItsPart) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  const Arena arena = device.reserve(8_MiB);
  const Array<char> small{device, 1000, stream};
  device.deallocate(device.allocate(16_MiB, stream), stream);
  stream.synchronize();
  const Statistics statistics = device.statistics();
  EXPECT_EQ(statistics.live_bytes, 1000U);
  EXPECT_EQ(statistics.stranded_bytes, 2_MiB - 1000);
  EXPECT_EQ(statistics.cached_bytes, 16_MiB);
  EXPECT_EQ(statistics.reserved_bytes, 8_MiB);
  EXPECT_EQ(statistics.held_bytes, 26_MiB);
  EXPECT_EQ(statistics.peak_live_bytes, 16_MiB + 1000);

  EXPECT_EQ(device.trim({.keep_bytes = 26_MiB}), 0U);
  EXPECT_EQ(device.trim(), 16_MiB);
  device.reset_peaks();
  EXPECT_EQ(device.statistics().peak_held_bytes, 10_MiB);
  EXPECT_EQ(device.statistics().peak_live_bytes, 1000U);
}

TEST_P(Control, TrimSeesThatAStreamWasSynchronisedBehindItsBack) {
  const Device device = open();
  const Stream stream = device.make_stream();
  {
    Array<char> block{device, 16_MiB, stream};
    write(stream, block.data(), 16_MiB, 1);
  }
  driver_->synchronize(stream.native());
  // A runtime on the processor needs one of its threads to finish even a fence on an idle queue.
  if (driver_->capabilities().holds_streams) {
    EXPECT_TRUE(eventually([&] { return device.trim() == 16_MiB; }));
  } else {
    EXPECT_EQ(device.trim(), 16_MiB);
  }
}

TEST_P(Control, TheCallbackCanFreeBeforeARequestFails) {
  const Device device = open(32_MiB);
  const Stream stream = device.make_stream();
  std::vector<Array<char>> cache(8);
  for (auto& entry : cache) entry = {device, 4_MiB, stream};
  device.set_pressure_callback([&](const Shortage& shortage) {
    EXPECT_EQ(shortage.requested_bytes, 12_MiB);
    EXPECT_THROW(std::ignore = device.allocate(32_MiB, stream),
                 OutOfMemory);  // It is not called again for this.
    cache.pop_back();
    return true;
  });
  EXPECT_NE(device.allocate(12_MiB, stream), nullptr);
  EXPECT_EQ(cache.size(), 5U);
}

TEST_P(Control, TheCallbackIsAskedForAsLongAsItFreesAnything) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  std::vector<Array<char>> cache(512);
  for (auto& entry : cache) entry = {device, 16_KiB, stream};
  device.set_pressure_callback([&](const Shortage& /*shortage*/) {
    cache.pop_back();
    return true;
  });
  EXPECT_NE(device.allocate(2_MiB, stream), nullptr);
  EXPECT_EQ(cache.size(), 384U);
}

TEST_P(Control, AWaitingRequestSeesAReservationGo) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  Arena arena = device.reserve(16_MiB);
  auto waiter = std::async(std::launch::async,
                           [&] { return device.allocate(16_MiB, device.make_stream(), {.timeout = 30s}); });
  EXPECT_EQ(waiter.wait_for(20ms), std::future_status::timeout);
  Gate gate{stream};
  device.deallocate(device.allocate(16_MiB, stream, {.arena = &arena}), stream);
  arena = {};
  EXPECT_TRUE(device.would_fit(16_MiB));
  gate.open();
  EXPECT_NE(waiter.get(), nullptr);
}

TEST_P(Control, ACallbackThatDoesNotHelpCannotHangARequest) {
  const Device device = open(4_MiB);
  for (const bool answer : {false, true}) {
    int calls = 0;
    device.set_pressure_callback([&](const Shortage& /*shortage*/) {
      ++calls;
      return answer;
    });
    EXPECT_THROW(std::ignore = device.allocate(8_MiB, device.default_stream()), OutOfMemory);
    EXPECT_EQ(calls > 1, answer);
  }
}

TEST_P(Control, ARequestCanWaitForAnotherThreadsFree) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  Array<char> holder{device, 16_MiB, stream};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THROW(std::ignore = device.allocate(1, stream, {.timeout = 20ms}), OutOfMemory);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);

  auto waiter = std::async(std::launch::async, [&] {
    return device.allocate(16_MiB, device.make_stream(), {.timeout = std::chrono::nanoseconds::max()});
  });
  EXPECT_EQ(waiter.wait_for(20ms), std::future_status::timeout);
  holder.reset();
  EXPECT_NE(waiter.get(), nullptr);
}

TEST_P(Control, MisuseIsReportedByNameAndHarmsNothing) {
  for (const bool debug : {false, true}) {
    const Device device = open(64_MiB, debug);
    const Stream stream = device.make_stream();
    Array<char> kept{device, 4_MiB, stream};
    void* freed = device.allocate(100, stream);
    const Array<char> neighbour{device, 100, stream};
    device.deallocate(freed, stream);
    int local = 0;

    device.deallocate(freed, stream);
    device.deallocate(&local, stream);
    device.deallocate(kept.data() + 256, stream);
    device.deallocate(kept.data(), Stream{});
    device.deallocate(kept.data(), Device::open("host:7").default_stream());
    const auto is = [](ErrorCode code, const char* text) {
      return testing::AllOf(HasCode(code), testing::Property(&Error::what, HasSubstr(text)));
    };
    EXPECT_THAT(std::exchange(misuses_, {}),
                testing::ElementsAre(is(ErrorCode::double_free, "double free"),
                                     is(ErrorCode::foreign_pointer, "foreign pointer"),
                                     is(ErrorCode::interior_pointer, "interior pointer"),
                                     is(ErrorCode::invalid_argument, "empty"),
                                     is(ErrorCode::invalid_argument, "belongs to host:7")));
    EXPECT_THAT([&] { device.declare_use(freed, stream); }, throws_error(ErrorCode::double_free));
    EXPECT_EQ(device.statistics().live_bytes, 4_MiB + 100);
  }
}

PLIMSOLL_RUN_ON(Control, pointer_rigs);

}  // namespace
}  // namespace plimsoll::test
