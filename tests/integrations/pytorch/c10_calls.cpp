// The calls of c10 that ATen makes for tensors and graphs, as a library for tests/differential.

#include <c10/cuda/CUDACachingAllocator.h>
#include <plimsoll/export.h>

#include <map>
#include <mutex>

#include "primary_context.hpp"

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::cuda::CUDAStream;

std::mutex streams_mutex;
std::map<void*, CUDAStream> streams;

CUDAStream stream_of(void* handle) {
  const std::lock_guard lock{streams_mutex};
  return handle != nullptr ? streams.at(handle) : c10::cuda::getDefaultCUDAStream();
}

c10::MempoolId_t pool_of(int graph) { return {static_cast<c10::CaptureId_t>(graph), 0}; }

}  // namespace

extern "C" {

PLIMSOLL_API void c10_start() {
  c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex /*index*/) { return true; });
  caching::init(c10::cuda::device_count());
}

PLIMSOLL_API void* c10_make_stream() {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  const std::lock_guard lock{streams_mutex};
  return streams.emplace(stream.stream(), stream).first->first;
}

PLIMSOLL_API void c10_use(void* stream) { c10::cuda::setCurrentCUDAStream(stream_of(stream)); }
PLIMSOLL_API void* c10_allocate(std::size_t bytes) {
  return caching::get()->allocate(bytes).release_context();
}
PLIMSOLL_API void c10_free(void* pointer) { caching::get()->raw_deleter()(pointer); }
PLIMSOLL_API void c10_empty_cache() { caching::emptyCache(); }

PLIMSOLL_API void c10_record_stream(void* pointer, void* stream) {
  c10::DataPtr block{pointer, pointer, caching::get()->raw_deleter(), {c10::kCUDA, 0}};
  caching::recordStream(block, stream_of(stream));
  block.release_context();
}

PLIMSOLL_API void c10_begin_pool(int graph) {
  caching::beginAllocateToPool(0, pool_of(graph),
                               [captured = c10::cuda::getCurrentCUDAStream().stream()](cudaStream_t stream) {
                                 return stream == captured;
                               });
}

PLIMSOLL_API void c10_end_pool(int graph) {
  caching::endAllocateToPool(0, pool_of(graph));
  caching::releasePool(0, pool_of(graph));
}
}
