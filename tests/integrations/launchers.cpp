// What the launchers' variables do to the choice of a device and to its budget. The stand-in has two cards of
// 16 GiB.

#include "integrations/ranks_rig.hpp"

namespace plimsoll::test {
namespace {

void expect_share(Variables variables, const std::string& name, std::size_t budget_bytes,
                  const std::string& wanted = "auto") {
  SCOPED_TRACE(testing::PrintToString(variables));
  variables.emplace("PLIMSOLL_BUDGET", "75%");
  run_ranks(1, variables, [&](int /*rank*/) {
    const Device device = Device::open(wanted);
    EXPECT_EQ(device.info().name, name);
    EXPECT_EQ(device.budget_bytes(), budget_bytes);
  });
}

TEST(Launchers, EachGivesTheDeviceAndItsShare) {
  for (const auto& [rank, count] : Variables{{"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
                                             {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
                                             {"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
                                             {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
                                             {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
                                             {"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"}}) {
    expect_share({{rank, "4"}, {count, "5"}}, "cuda:0", 4_GiB - 1);
    expect_share({{rank, "3"}, {count, "5"}}, "cuda:1", 6_GiB);
  }
}

TEST(Launchers, SlurmListsTheCountsOfAllNodes) {
  for (const auto& [node, bytes] :
       std::map<std::string, std::size_t>{{"1", 3_GiB}, {"2", 6_GiB}, {"9", 12_GiB}}) {
    expect_share({{"SLURM_LOCALID", "0"}, {"SLURM_NODEID", node}, {"SLURM_STEP_TASKS_PER_NODE", "8(x2),4"}},
                 "cuda:0", bytes);
  }
}

TEST(Launchers, AProcessOnItsOwnKeepsTheWholeCard) {
  expect_share({{"SLURM_LOCALID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURM_TASKS_PER_NODE", "8"}}, "cuda:0",
               12_GiB);
  expect_share({{"LOCAL_RANK", "1"}, {"LOCAL_WORLD_SIZE", "2"}}, "cuda:1", 12_GiB, "cuda:1");
  expect_share({{"LOCAL_RANK", "0"}, {"LOCAL_WORLD_SIZE", "many"}}, "cuda:0", 12_GiB);
  expect_share({{"LOCAL_RANK", "0"},
                {"LOCAL_WORLD_SIZE", "1"},
                {"SLURM_LOCALID", "0"},
                {"SLURM_STEP_TASKS_PER_NODE", "8"}},
               "cuda:0", 12_GiB);
}

TEST(Launchers, OnlyBudgetsThatSpeakOfTheCardAreSplit) {
  const auto with = [](const std::string& name, const std::string& value) {
    return Variables{{"LOCAL_RANK", "1"}, {"LOCAL_WORLD_SIZE", "4"}, {name, value}};
  };
  expect_share(with("PLIMSOLL_BUDGET", "free"), "cuda:1", 8_GiB);
  expect_share(with("PLIMSOLL_BUDGET", "5GiB"), "cuda:1", 5_GiB);
  expect_share(with("PLIMSOLL_BUDGET", ""), "cuda:1", 16_GiB);
  expect_share(with("PLIMSOLL_DEVICE", "cuda:0"), "cuda:0", 3_GiB);
  expect_share(with("PLIMSOLL_RANKS_PER_DEVICE", "1"), "cuda:1", 12_GiB);
  run_ranks(4, {}, [](int /*rank*/) {
    EXPECT_EQ(Device::open("auto", {.budget = Budget::percent(50)}).budget_bytes(), 4_GiB);
    const Device system = Device::open("system", {.budget = Budget::percent(100)});
    EXPECT_EQ(system.budget_bytes(), system.info().total_bytes / 4);
  });
}

TEST(Launchers, AMalformedSettingIsNamed) {
  for (const std::string name : {"PLIMSOLL_RANKS_PER_DEVICE", "PLIMSOLL_IDLE_MS"}) {
    run_ranks(1, {{name, "-1"}}, [&](int /*rank*/) {
      EXPECT_THAT([] { Device::open(); }, testing::ThrowsMessage<Error>(testing::HasSubstr(name)));
    });
  }
}

}  // namespace
}  // namespace plimsoll::test
