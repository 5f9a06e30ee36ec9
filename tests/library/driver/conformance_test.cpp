#include "library/driver/conformance.hpp"

#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Conformance = Rig;

TEST_P(Conformance, EveryCheckThatAppliesPasses) {
  std::size_t applied = 0;
  for (const detail::ConformanceCheck& check : detail::conformance_checks()) {
    if (!check.lacks(*driver_).empty()) continue;
    EXPECT_NO_THROW(check.run(*driver_)) << check.name;
    ++applied;
  }
  EXPECT_GE(applied, driver_->info().maps_pages ? 9U : 4U);
}

PLIMSOLL_RUN_ON(Conformance, pointer_rigs);
INSTANTIATE_TEST_SUITE_P(AlsoOn, Conformance, testing::Values("manual_buffers", "opencl"),
                         [](const auto& rig) { return rig.param; });

}  // namespace
}  // namespace plimsoll::test
