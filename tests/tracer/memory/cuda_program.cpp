// Usage: run_policy_cuda script SCRIPT

#include "tracer/cuda/memory/program.hpp"
#include "tracer/memory/script.hpp"

namespace plimsoll::test {
namespace {

struct CudaApi {
  static void* allocate(std::size_t bytes) {
    cu::Pointer address = 0;
    const cu::Result result = cuMemAlloc_v2(&address, bytes);
    if (result == cu::out_of_memory) return nullptr;
    check(result);
    return detail::pointer_to(address);
  }
  static void release(void* block) { check(cuMemFree_v2(detail::address_of(block))); }
  static void upload(void* block, std::size_t offset, const void* host, std::size_t bytes) {
    check(cuMemcpyHtoD_v2(detail::address_of(block) + offset, host, bytes));
  }
  static void download(void* host, void* block, std::size_t bytes) {
    check(cuMemcpyDtoH_v2(host, detail::address_of(block), bytes));
  }
  static void wait() { check(cuCtxSynchronize()); }
  static std::size_t total_bytes() {
    std::size_t bytes = 0;
    check(cuDeviceTotalMem_v2(&bytes, 0));
    return bytes;
  }
};

}  // namespace
}  // namespace plimsoll::test

int main(int count, char** arguments) {
  using namespace plimsoll::test;
  expect(count == 3);
  check(cuInit(0));
  use_device(0);
  CudaApi api;
  play_script(api, arguments[2]);
}
