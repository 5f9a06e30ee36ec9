#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

#include "race.hpp"

BenchPeer bench::sycl_peer(const plimsoll::Stream& stream) {
  static sycl::queue* queue = nullptr;
  queue = static_cast<sycl::queue*>(stream.native());
  return {"sycl::malloc_device",
          [](std::size_t bytes) { return sycl::malloc_device(bytes, *queue); },
          [](void* pointer) { sycl::free(pointer, *queue); },
          "queue.memcpy",
          [](void* to, const void* from, std::size_t bytes) { queue->memcpy(to, from, bytes).wait(); },
          "queue.memset",
          [](void* to, std::size_t bytes) { queue->memset(to, 1, bytes).wait(); }};
}
