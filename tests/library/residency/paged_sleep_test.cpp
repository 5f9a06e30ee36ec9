#include "library/residency/paging_rig.hpp"
#include "library/residency/random_sleeps.hpp"

namespace plimsoll::test {
namespace {

class PagedSleep : public PagingRig {
 protected:
  Data labelled(std::size_t bytes, std::string_view label, std::uint8_t value, bool is_paged = true) {
    const Data data{
        static_cast<char*>(device_.allocate(bytes, stream_, {.label = label, .overflow = is_paged})), bytes,
        value};
    write(stream_, data.pointer, bytes, value);
    return data;
  }
  std::size_t held_bytes() const { return device_.statistics().held_bytes; }
};

TEST_P(PagedSleep, NeedsNoGateAndThePagerLeavesSleepersOnTheHost) {
  open_paged(32_MiB);
  const Data weights = labelled(8_MiB, "weights", 1);
  const Data bias = labelled(1_KiB, "weights", 2);
  const Data other = make(4_MiB, 3);
  gate_.refuses = true;
  EXPECT_EQ(device_.sleep({.label = "weights"}), 10_MiB);
  gate_.refuses = false;
  for (int step = 0; step < 200; ++step) launch(1, {other});
  EXPECT_EQ(held_bytes(), 4_MiB);
  EXPECT_EQ(device_.statistics().sleeping_bytes, 8_MiB + 1_KiB);
  EXPECT_EQ(on_host_bytes(), 0U);
  EXPECT_EQ(device_.holders().size(), 1U);
  EXPECT_THAT([&] { stream_.fill(weights.pointer, 0, 1); },
              throws_error(ErrorCode::invalid_argument, "asleep"));

  device_.wake();
  EXPECT_EQ(held_bytes(), 14_MiB);
  EXPECT_TRUE(is_whole(weights));
  EXPECT_TRUE(is_whole(bias));
}

TEST_P(PagedSleep, EitherHeapsFailureLeavesBothAsTheyWere) {
  open_paged(16_MiB, 6_MiB);
  const Data paged = labelled(8_MiB, "weights", 1);
  const Data plain = labelled(4_MiB, "weights", 2, false);
  EXPECT_THAT(shortage_of([&] { device_.sleep(); }), HasSubstr("cannot keep sleeping contents"));
  EXPECT_EQ(device_.statistics().sleeping_bytes, 0U);
  EXPECT_TRUE(is_whole(paged));
  EXPECT_TRUE(is_whole(plain));

  EXPECT_EQ(device_.sleep({.discard = true}), 12_MiB);
  for (const auto& [bytes, text] : {std::pair{16_MiB, "even with paging"}, std::pair{14_MiB, "wake 4 MiB"}}) {
    const Data guest = labelled(bytes, "guest", 3, false);
    EXPECT_THAT(shortage_of([&] { device_.wake(); }), HasSubstr(text));
    EXPECT_EQ(device_.statistics().sleeping_bytes, 12_MiB);
    EXPECT_EQ(held_bytes(), bytes);
    drop(guest);
    device_.trim({.wait = true});
  }
  device_.wake();
  write(stream_, paged.pointer, paged.bytes, paged.value);
  EXPECT_TRUE(is_whole(paged));
}

TEST_P(PagedSleep, ASleepInTheCallbackLeavesWakingBlocksAlone) {
  open_paged(16_MiB);
  const Data paged = labelled(4_MiB, "weights", 1);
  labelled(8_MiB, "weights", 2, false);
  device_.sleep({.discard = true});
  labelled(8_MiB, "guest", 3, false);
  device_.set_pressure_callback([&](const Shortage&) { return device_.sleep({.label = "guest"}) != 0; });
  device_.wake({.label = "weights"});
  EXPECT_EQ(device_.statistics().sleeping_bytes, 8_MiB);
  write(stream_, paged.pointer, paged.bytes, paged.value);
  EXPECT_TRUE(is_whole(paged));
}

TEST_P(PagedSleep, RandomStepsLoseNothing) {
  for (unsigned seed = 0; seed < RandomSleeps::seed_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    stream_ = {};
    device_ = {};
    open_paged(12_MiB, 16_MiB);
    drop(make(1, 1));  // Only now is there a pager to show launches to.
    RandomSleeps{device_, seed, true}.run([&](const Stream& /*stream*/, auto... block) {
      launch(1, {{block...}});
      EXPECT_TRUE(is_whole({block...}));
    });
  }
}

PLIMSOLL_RUN_ON(PagedSleep, std::vector<std::string>{"manual"});

}  // namespace
}  // namespace plimsoll::test
