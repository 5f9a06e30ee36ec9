// What the HIP driver adds to the one that it shares with CUDA.

#include "base/scope_exit.hpp"
#include "driver/catalog.hpp"
#include "driver/owned.hpp"
#include "support/hip_extras.hpp"
#include "support/rig.hpp"

namespace plimsoll::test {
namespace {

using AmdDriver = Rig;

TEST_P(AmdDriver, AStreamOfTheProgramsHasAnIdOnlyWhileItIsAdopted) {
  void* theirs = nullptr;
  ASSERT_EQ(hip_function<int(void**, unsigned)>("hipStreamCreateWithFlags")(&theirs, 0), 0);
  const detail::ScopeExit destroy{[&] { hip_function<int(void*)>("hipStreamDestroy")(theirs); }};
  EXPECT_EQ(driver_->stream_id(theirs), 0U);

  const std::uint64_t id = driver_->stream_id(driver_->adopt_stream(theirs));
  EXPECT_NE(id, 0U);
  driver_->release_stream(driver_->adopt_stream(theirs));
  EXPECT_EQ(driver_->stream_id(theirs), id);
  driver_->release_stream(theirs);
  EXPECT_EQ(driver_->stream_id(theirs), 0U);

  EXPECT_THAT(driver_->stream_id(driver_->adopt_stream(theirs)), testing::Not(testing::AnyOf(0U, id)));
  driver_->release_stream(theirs);
  EXPECT_EQ(driver_->adopt_stream(nullptr), driver_->default_stream());
}

TEST_P(AmdDriver, EachThreadsOwnStreamHasItsOwnId) {
  const auto id = [&] { return driver_->stream_id(detail::pointer_to(detail::cu::per_thread_stream)); };
  const std::uint64_t here = id();
  EXPECT_EQ(id(), here);
  EXPECT_NE(std::async(std::launch::async, id).get(), here);
  EXPECT_NE(driver_->stream_id(driver_->default_stream()), here);
}

TEST_P(AmdDriver, LeavesNeitherAnErrorNorAnotherDeviceBehind) {
  const auto second = detail::open_driver("hip:1", true);
  const detail::OwnedStream stream{*second};
  second->check_stream(stream.get());
  EXPECT_EQ(second->classify(detail::address_of(&stream)), detail::ForeignMemory::unknown);
  EXPECT_THAT([&] { std::ignore = second->allocate_chunk(2 * second->info().total_bytes); },
              throws_error(ErrorCode::driver_failure, "hipMalloc failed: out of memory"));

  int device = -1;
  hip_function<int(int*)>("hipGetDevice")(&device);
  EXPECT_EQ(device, 0);
  EXPECT_EQ(hip_function<int()>("hipGetLastError")(), 0);
}

TEST_P(AmdDriver, MapsLargePagesAndClaimsNoMoreThanHipPromises) {
  EXPECT_TRUE(driver_->info().maps_pages);
  EXPECT_EQ(driver_->info().page_bytes, 2_MiB);
  EXPECT_FALSE(driver_->info().captures_graphs) << "the stand-in has no user objects";
  EXPECT_FALSE(driver_->capabilities().aliases_pages);
  EXPECT_FALSE(driver_->capabilities().allows_overlay);
}

PLIMSOLL_RUN_ON(AmdDriver, std::vector<std::string>{"hip_stand_in"});

}  // namespace
}  // namespace plimsoll::test
