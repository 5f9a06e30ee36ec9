#include <dlfcn.h>

#include <plimsoll/opencl.hpp>
#include <plimsoll/region.hpp>
#include <random>

#include "common/labels.hpp"
#include "library/driver/opencl/opencl_rig.hpp"
#include "library/driver/opencl/opencl_svm.hpp"

namespace plimsoll::test {
namespace {

struct Link {
  Link* next;
  std::uint64_t value;
};

/// Opens every device of the platform from queues of one context.
class OpenClSvm : public OpenClRig {
 protected:
  void SetUp() override {
    OpenClRig::SetUp();
    if (IsSkipped()) return;
    if (!driver_->info().has_pointers || (!driver_->info().is_gpu && std::getenv("POCL_DEVICES") == nullptr))
      GTEST_SKIP() << "the test needs a GPU with SVM, or several devices of PoCL's";
    const char* layer = std::getenv("OPENCL_LAYERS");
    if (layer != nullptr && dlopen(layer, RTLD_LAZY | RTLD_NOLOAD) == nullptr)
      GTEST_SKIP() << "lacks its device: it comes from a layer, which this OpenCL loader has not loaded";
    cl_uint count = 0;
    auto* platform = cl_ask<cl_platform_id>(clGetDeviceInfo, device(), CL_DEVICE_PLATFORM);
    cl_check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count));
    std::vector<cl_device_id> ids(count);
    cl_check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr));
    const auto shared =
        cl_make(clReleaseContext, clCreateContext, nullptr, count, ids.data(), nullptr, nullptr);
    for (cl_device_id id : ids) {
      devices_.push_back(opencl::open(make_queue(shared.get(), id).get()));
      streams_.push_back(devices_.back().make_stream());
    }
    const char* source =
        "typedef struct Link { global struct Link* next; ulong value; } Link;"
        "kernel void walk(global Link* link) { for (; link != 0; link = link->next) link->value += 1; }";
    const auto program =
        cl_make(clReleaseProgram, clCreateProgramWithSource, shared.get(), 1U, &source, nullptr);
    cl_check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr));
    walk_ = cl_make(clReleaseKernel, clCreateKernel, program.get(), "walk");
  }

  /// Adds one to each link of the list.
  void walk(const Stream& stream, Link* first) {
    const auto bound = opencl::set_argument(stream.device(), walk_.get(), 0, first);
    constexpr std::size_t one = 1;
    cl_check(clEnqueueNDRangeKernel(opencl::native(stream), walk_.get(), 1, nullptr, &one, &one, 0, nullptr,
                                    nullptr));
  }

  [[nodiscard]] bool takes_turns() const { return !devices_.front().info().shares_host_memory; }

  std::vector<Device> devices_;
  std::vector<Stream> streams_;
  ClOwner<cl_kernel> walk_;
};

PLIMSOLL_LABEL_SUITE(OpenClSvm, "svm");

TEST_P(OpenClSvm, EveryDeviceOfTheContextFollowsThePointersOfARange) {
  const Device host_memory = Device::open("system");
  const std::size_t before = host_memory.statistics().reserved_bytes;
  Address address = 0;
  {
    const SharedRange range{3_MiB, devices_, {.own_pages = devices_.front()}};
    address = address_of(range.data());
    EXPECT_NE(detail::ocl::SvmRange::find(address), nullptr);
    EXPECT_EQ(address % 4096, 0U);
    EXPECT_EQ(host_memory.statistics().reserved_bytes, before + 4_MiB);
    EXPECT_EQ(devices_.back().statistics().reserved_bytes, takes_turns() ? 4_MiB : 0);

    const std::span links{static_cast<Link*>(range.data()), 3_MiB / sizeof(Link)};
    EXPECT_EQ(links.back().value, 0U);
    links[1] = {&links.back(), 10};
    streams_.front().fill(&links[3].value, std::uint64_t{0}, 1);
    Stream previous = streams_.front();
    for (const Stream& stream : streams_) {
      stream.wait_for(previous);
      range.move_to_device(stream);
      walk(stream, &links[1]);
      previous = stream;
    }
    std::uint64_t copied = 0;
    previous.copy(&copied, &links[1].value, sizeof copied);
    previous.fill(&links[2].value, std::uint64_t{7}, 1);
    const Stream outsider = host_memory.make_stream();
    outsider.wait_for(previous);
    range.move_to_host(outsider);
    outsider.synchronize();
    EXPECT_EQ(copied, 10 + streams_.size());
    EXPECT_EQ(links[2].value, 7U);
    EXPECT_EQ(links.back().value, streams_.size());
  }
  EXPECT_EQ(detail::ocl::SvmRange::find(address), nullptr);
  EXPECT_EQ(host_memory.statistics().reserved_bytes, before);
  EXPECT_EQ(devices_.back().statistics().reserved_bytes, 0U);
}

TEST_P(OpenClSvm, ARegionHasTheNewestDataWhereverItIsOpened) {
  Region region{1_MiB, devices_, {.own_pages = devices_.back()}};
  auto building = region.read_write_host();
  auto* last = region.make<Link>(Link{nullptr, 0});
  auto* first = region.make<Link>(Link{last, 0});
  building.close();
  std::mt19937 random{17};
  for (std::uint64_t expected = 1; expected <= 60; ++expected) {
    if (random() % 3 == 0) {
      const auto view = region.read_write_host();
      ASSERT_EQ(++last->value, expected);
    } else {
      const Stream& stream = streams_[random() % streams_.size()];
      const auto view = region.read_write(stream);
      walk(stream, first);
    }
  }
  const auto view = region.read_host();
  const auto second_view = region.read_host();
  EXPECT_EQ(last->value, 60U);
  if (!takes_turns()) return;
  EXPECT_THAT([&] { std::ignore = region.read(streams_.front()); },
              throws_error(ErrorCode::view_conflict, "take turns"));
}

TEST_P(OpenClSvm, ARefusalSaysWhatWouldWork) {
  if (!takes_turns()) {
    const SharedRange range{1_MiB, devices_};
    EXPECT_NE(detail::ocl::SvmRange::find(address_of(range.data())), nullptr);
    return;
  }
  EXPECT_THAT([&] { SharedRange(1_MiB, devices_); }, throws_error(ErrorCode::unsupported, "in own_pages"));
  EXPECT_THAT([&] { SharedRange(1_MiB, {Device::open("opencl:0")}, {.own_pages = devices_.back()}); },
              throws_error(ErrorCode::unsupported, "queues of one context"));
  const std::size_t former_budget = devices_.back().budget_bytes();
  devices_.back().set_budget(8_MiB);
  EXPECT_THROW(SharedRange(9_MiB, devices_, {.own_pages = devices_.front()}), OutOfMemory);
  EXPECT_EQ(devices_.front().statistics().reserved_bytes, 0U);
  devices_.back().set_budget(former_budget);
}

PLIMSOLL_RUN_ON(OpenClSvm, opencl_rigs);

}  // namespace
}  // namespace plimsoll::test
