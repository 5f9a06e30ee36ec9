#include <plimsoll/memory.hpp>

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

PLIMSOLL_LABEL_SUITE(Subscriber, "sycl");

PLIMSOLL_LABEL_CASE(Subscriber, EveryKindOfUsmIsTold, "skip_nvidia");
TEST(Subscriber, EveryKindOfUsmIsTold) {
  const Observation seen = play("every_kind", {"--budget", "3MiB"});
  const auto blocks = seen.all(Event::Kind::allocate);
  ASSERT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(mib, 2 * mib, 3 * mib));
  EXPECT_EQ(blocks[0].alignment, 128);
  EXPECT_EQ(blocks[1].memory, number_of(MemoryKind::managed));
  EXPECT_EQ(blocks[2].memory, number_of(MemoryKind::pinned));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 3);
  EXPECT_THAT(seen.copies(), ElementsAre(Pair(Event::Direction::to_device, 1000),
                                         Pair(Event::Direction::from_device, 2000)));
}

TEST(Subscriber, BuffersAreCountedRefusedAndOverflow) {
  const Observation seen = play("buffers");
  EXPECT_EQ(seen.out, "7\n7\n");
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 4 * mib));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 2);
  EXPECT_THAT(seen.copies(), Contains(Pair(Event::Direction::from_device, 4 * mib)).Times(2));
  EXPECT_EQ(play("buffers", {"--budget", "6MiB"}).out, "refused\n7\n");
  const Observation overflowed = play("buffers", {"--budget", "6MiB", "--overflow", "host"});
  EXPECT_EQ(overflowed.out, "7\n7\n");
  EXPECT_EQ(overflowed.count_of(Event::Notice::overflow_began), 1);
}

TEST(Subscriber, TheDriversRefusalOfABufferReachesTheProgram) {
  const Observation seen = play("huge_buffer");
  EXPECT_EQ(seen.out, "refused\n");
  EXPECT_EQ(seen.all(Event::Kind::failure).at(0).count, number_of(Event::Refuser::driver));
}

TEST(Subscriber, ALimitHoldsForWhatTheRuntimeSubmitsAfterAHostTask) {
  const Observation seen = play("host_task", {"--max-in-flight", "4"});
  EXPECT_EQ(seen.out, "count 100\n");
  EXPECT_THAT(seen.labels_of(Event::Kind::submit), Contains(HasSubstr("Advance")).Times(100));
  EXPECT_EQ(seen.commands_left(), 0);
}

PLIMSOLL_LABEL_CASE(Subscriber, ALimitHoldsOnAQueueThatIsOutOfOrder, "skip_nvidia");
TEST(Subscriber, ALimitHoldsOnAQueueThatIsOutOfOrder) {
  const Observation seen = play("default_queue", {"--max-in-flight", "4"});
  EXPECT_LE(seen.peak_in_flight(), 4);
  EXPECT_EQ(seen.commands_left(), 0);
}

PLIMSOLL_LABEL_CASE(Subscriber, WithoutXptiTheProgramIsSeenBelowSycl, "skip_nvidia");
TEST(Subscriber, WithoutXptiTheProgramIsSeenBelowSycl) {
  const Observation seen = observe({"env", "XPTI_TRACE_ENABLE=0", scene_program(), "known_amounts"});
  EXPECT_THAT(seen.devices(), ElementsAre("opencl:0"));
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 2 * mib, 5 * mib));
}

}  // namespace
}  // namespace plimsoll::test
