#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda.h>
#include <gmock/gmock.h>

#include <plimsoll/plimsoll.hpp>

#include "common/cuda_extras.hpp"
#include "entry_points.hpp"
#include "primary_context.hpp"

namespace plimsoll::test {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::cuda::CUDAStream;

/// Installs the allocator, and checks after each test that nothing raced and that all memory came back.
class PyTorchAllocator : public ::testing::Test {
 protected:
  static constexpr std::size_t budget_bytes = 64_MiB;

  void SetUp() override {
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex /*index*/) { return true; });
    ASSERT_EQ(plimsoll_torch_install(false), 0) << plimsoll_torch_message();
    caching::init(c10::cuda::device_count());
    device().set_budget(budget_bytes);
    caching::resetPeakStats(0);
    caching::resetAccumulatedStats(0);
  }

  void TearDown() override {
    for (const int index : {0, 1}) {
      simulated(index).run_all();
      EXPECT_THAT(simulated(index).take_violations(), ::testing::IsEmpty());
    }
    caching::emptyCache();
    EXPECT_EQ(device().statistics().held_bytes, 0U);
    EXPECT_EQ(allocated_bytes(), 0U);
  }

  static Device device() { return Device::open("cuda:0"); }

  static SimulatedGpu& simulated(int index) {
    SimulatedGpu* gpu = nullptr;
    CudaExtras{}.stand_in_gpu(index, &gpu);
    return *gpu;
  }

  static std::size_t allocated_bytes() {
    return static_cast<std::size_t>(caching::getDeviceStats(0).allocated_bytes[0].current);
  }

  static std::size_t held_by(std::string_view label) {
    const auto holders = device().holders();
    const auto found = std::ranges::find(holders, label, &Holder::label);
    return found != holders.end() ? found->live_bytes : 0;
  }

  /// Queues a write, which the simulated GPU checks against all other queued work.
  static void write(const c10::DataPtr& block, std::size_t bytes, CUDAStream stream, int value = 1) {
    C10_CUDA_CHECK(cudaMemsetAsync(block.get(), value, bytes, stream.stream()));
  }

  /// A block that has been given work on its stream.
  static c10::DataPtr written(std::size_t bytes, CUDAStream stream = c10::cuda::getDefaultCUDAStream(),
                              int value = 1) {
    const c10::cuda::CUDAStreamGuard guard{stream};
    c10::DataPtr block = c10::GetAllocator(c10::kCUDA)->allocate(bytes);
    write(block, bytes, stream, value);
    return block;
  }
};

}  // namespace plimsoll::test
