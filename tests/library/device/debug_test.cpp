#include "common/rig.hpp"
#include "library/device/access.hpp"

namespace plimsoll::test {
namespace {

using Debug = Rig;
using detail::Debugger;

TEST_P(Debug, AWritePastEitherEndIsCaughtWithLabelAndCallSite) {
  const Device device = open(64_MiB, true);
  const Stream stream = device.make_stream();
  for (const auto& [offset, text] :
       std::map<long, std::string>{{1000, "overrun: byte 1000"}, {-1, "underrun: byte -1"}}) {
    const std::string site = "debug_test.cpp:" + std::to_string(__LINE__ + 1);
    Array<char> block{device, 1000, stream, {.alignment = 4096, .label = "halo"}};
    EXPECT_EQ(detail::address_of(block.data()) % 4096, 0U);
    // Under AddressSanitizer the write itself would be caught; the guards must do without.
    driver_->set_poisoned({detail::address_of(block.data() + offset) & ~7UL, 8}, false);
    write(stream, block.data() + offset, 1, 0);
    block.reset();
    ASSERT_EQ(misuses_.size(), 1U);
    EXPECT_EQ(misuses_[0].code(), ErrorCode::corruption);
    EXPECT_THAT(std::exchange(misuses_, {})[0].what(),
                testing::AllOf(HasSubstr(text), HasSubstr("\"halo\""), HasSubstr(site)));
    EXPECT_EQ(device.statistics().live_bytes, 0U);
  }
}

TEST_P(Debug, NewAndFreedBlocksHoldPatterns) {
  const Device device = open(64_MiB, true);
  const Stream stream = device.make_stream();
  void* block = device.allocate(3_MiB + 1, stream);
  EXPECT_TRUE(holds(stream, block, 3_MiB + 1, Debugger::new_byte));
  write(stream, block, 3_MiB + 1, 1);
  EXPECT_EQ(device.statistics().live_bytes, 3_MiB + 1);
  device.deallocate(block, stream);
  driver_->set_poisoned({detail::address_of(block), 3_MiB + 8}, false);
  EXPECT_TRUE(holds(stream, block, 3_MiB + 1, Debugger::freed_byte));
}

TEST_P(Debug, ADeclaredReaderIsNotHandedThePattern) {
  const Device device = open(64_MiB, true);
  const Stream stream = device.make_stream();
  const Stream reader = device.make_stream();
  Array<char> block{device, 100, stream};
  Gate gate{reader};
  const std::uint8_t& seen = read_later(reader, block.data());
  block.declare_use(reader);
  block.reset();
  gate.open();
  reader.synchronize();
  EXPECT_EQ(seen, Debugger::new_byte);
}

TEST_P(Debug, LeaksAreGroupedByCallSite) {
  const Device device = open(64_MiB, true);
  const Debugger& debugger = *detail::Access::core(device).debugger();
  EXPECT_EQ(debugger.describe_leaks(), "");
  for (int count = 0; count < 3; ++count)
    std::ignore = device.allocate(1_KiB, device.default_stream(), {.label = "row"});
  EXPECT_THAT(debugger.describe_leaks(),
              HasSubstr("\n  3 KiB in 3 blocks, labelled \"row\" and allocated at "));
}

PLIMSOLL_RUN_ON(Debug, std::vector<std::string>{"manual", "host", "host_plain", "cuda"});

}  // namespace
}  // namespace plimsoll::test
