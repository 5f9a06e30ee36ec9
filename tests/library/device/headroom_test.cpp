#include <plimsoll/math/vendor.hpp>

#include "common/manual_driver.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Headrooms = Rig;

TEST_P(Headrooms, AreRefusedOnAGpuThatDoesNotTellItsFreeMemory) {
  for (const bool tells : {true, false}) {
    const auto adjust = [&](DeviceInfo& info, detail::Capabilities& capabilities) {
      info.is_gpu = true;
      capabilities.measures_free_memory = tells;
    };
    const Device device = open_on(std::make_shared<ManualDriver>(Ability::plain_allocations, adjust));
    EXPECT_EQ(math::can_measure_headroom(device), tells);
    if (tells) continue;
    EXPECT_THAT([&] { (void)math::keep_headroom(device.make_stream(), "a solver", [] { ADD_FAILURE(); }); },
                throws_error(ErrorCode::unsupported, "does not tell the free memory"));
  }
}

PLIMSOLL_RUN_ON(Headrooms, std::vector<std::string>{"manual"});

}  // namespace
}  // namespace plimsoll::test
