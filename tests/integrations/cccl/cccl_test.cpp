// The CCCL resource, built against each version of CCCL that is at hand. It calls no kernel.

#include <gtest/gtest.h>

#include <atomic>
#include <plimsoll/cccl.hpp>
#include <thread>

namespace plimsoll::cuda {
namespace {

namespace mr = ::cuda::mr;

// Through CCCL's own type-erased references, which use the shape of their version.
#if CCCL_VERSION >= 3001000
using Synchronous = mr::synchronous_resource_ref<mr::device_accessible>;
using Ordered = mr::resource_ref<mr::device_accessible>;
void* take(Synchronous resource) { return resource.allocate_sync(1000, 4096); }
void* take(Ordered resource, cudaStream_t stream) { return resource.allocate(stream, 1000, 4096); }
void give(Synchronous resource, void* block) { resource.deallocate_sync(block, 1000, 4096); }
void give(Ordered resource, cudaStream_t stream, void* block) {
  resource.deallocate(stream, block, 1000, 4096);
}
#else
using Synchronous = mr::resource_ref<mr::device_accessible>;
using Ordered = mr::async_resource_ref<mr::device_accessible>;
void* take(Synchronous resource) { return resource.allocate(1000, 4096); }
void* take(Ordered resource, cudaStream_t stream) { return resource.allocate_async(1000, 4096, stream); }
void give(Synchronous resource, void* block) { resource.deallocate(block, 1000, 4096); }
void give(Ordered resource, cudaStream_t stream, void* block) {
  resource.deallocate_async(block, 1000, 4096, stream);
}
#endif

TEST(CcclResource, AllocatesInBothWays) {
  const Device device = Device::open("cuda");
  const Stream stream = device.make_stream();
  MemoryResource resource{device};
  EXPECT_EQ(resource, MemoryResource{device});

  const std::array blocks{take(resource), take(resource, native(stream)),
                          take(resource, cudaStreamPerThread)};
  EXPECT_EQ(device.statistics().live_bytes, 3000U);
  for (void* block : blocks) EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 4096, 0U);
  give(resource, blocks[0]);
  give(resource, native(stream), blocks[1]);
  give(resource, nullptr, blocks[2]);
  EXPECT_EQ(device.statistics().live_bytes, 0U);
}

TEST(CcclResource, KeepsTheRulesOfCudaMallocAndCudaFree) {
  const Device device = Device::open("cuda");
  const Stream stream = device.make_stream();
  MemoryResource resource{device};
  const std::array blocks{resource.allocate_sync(1), resource.allocate_sync(1),
                          resource.allocate(native(stream), 1), resource.allocate(native(stream), 1)};
  for (void* block : blocks) EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 512, 0U);
  EXPECT_EQ(find_pointer(blocks[0]).value().kind, MemoryKind::shareable) << "the stand-in has two cards";

  std::atomic<bool> has_run{false};
  stream.enqueue([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    has_run = true;
  });
  for (void* block : blocks) resource.deallocate_sync(block, 1);
  EXPECT_TRUE(has_run);
  stream.synchronize();
}

TEST(CudaInterop, StreamZeroMeansWhatTheCallerWasCompiledFor) {
  const Device device = Device::open("cuda");
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  EXPECT_EQ(native(wrap(device, nullptr)), cudaStreamPerThread);
#else
  EXPECT_EQ(native(wrap(device, nullptr)), cudaStreamLegacy);
#endif
}

}  // namespace
}  // namespace plimsoll::cuda
