#include <dlfcn.h>

#include <plimsoll/opencl.hpp>

#include "common/labels.hpp"
#include "library/driver/opencl/opencl_rig.hpp"

namespace plimsoll::test {
namespace {

using OpenClTiles = OpenClRig;

PLIMSOLL_LABEL_SUITE(OpenClTiles, "tiles");

TEST_P(OpenClTiles, EachHasItsOwnBudgetInAllContexts) {
  const char* layer = std::getenv("OPENCL_LAYERS");
  if (layer == nullptr) GTEST_SKIP() << "the test needs the layer that makes tiles";
  if (dlopen(layer, RTLD_LAZY | RTLD_NOLOAD) == nullptr)
    GTEST_SKIP() << "lacks its device: tiles come from a layer, which this OpenCL loader has not loaded";
  const std::array<cl_device_partition_property, 5> two{CL_DEVICE_PARTITION_BY_COUNTS, 1, 1, 0, 0};
  std::array<cl_device_id, 2> tiles{};
  cl_check(clCreateSubDevices(device(), two.data(), 2, tiles.data(), nullptr));
  const auto open_tile = [](cl_device_id tile) {
    return opencl::open(make_queue(make_context(tile).get(), tile).get());
  };
  const Device first = open_tile(tiles[0]);
  const Device second = open_tile(tiles[1]);
  EXPECT_EQ(first.info().total_bytes, 512_MiB);
  EXPECT_EQ(first.budget_bytes(), 512_MiB);

  const Array<char> here{first, 400_MiB, first.default_stream()};
  const Array<char> there{second, 400_MiB, second.default_stream()};
  EXPECT_EQ(first.statistics().live_bytes, 400_MiB);
  EXPECT_FALSE(open_tile(tiles[0]).would_fit(400_MiB));
  second.set_budget(450_MiB);
  EXPECT_EQ(first.budget_bytes(), 512_MiB);
  EXPECT_EQ(Device::open("opencl:0").budget_bytes(), 1_GiB);
  for (cl_device_id tile : tiles) clReleaseDevice(tile);
}

PLIMSOLL_RUN_ON(OpenClTiles, opencl_rigs);

}  // namespace
}  // namespace plimsoll::test
