// Usage: run_policy_hip script SCRIPT

#include <hip/hip_runtime_api.h>

#include "tracer/cuda/program.hpp"
#include "tracer/memory/script.hpp"

namespace plimsoll::test {
namespace {

struct HipApi {
  static void* allocate(std::size_t bytes) {
    static int untouched = 0;
    void* block = &untouched;
    const hipError_t result = hipMalloc(&block, bytes);
    // Programs learn of a refusal from the pointer and from the last error too.
    expect(result == hipSuccess || (result == hipErrorOutOfMemory && block == nullptr));
    expect(hipGetLastError() == result);
    return block;
  }
  static void release(void* block) { check(hipFree(block)); }
  static void upload(void* block, std::size_t offset, const void* host, std::size_t bytes) {
    check(hipMemcpy(static_cast<char*>(block) + offset, host, bytes, hipMemcpyHostToDevice));
  }
  static void download(void* host, void* block, std::size_t bytes) {
    check(hipMemcpy(host, block, bytes, hipMemcpyDeviceToHost));
  }
  static void wait() { check(hipDeviceSynchronize()); }
  static std::size_t total_bytes() {
    std::size_t bytes = 0;
    check(hipDeviceTotalMem(&bytes, 0));
    return bytes;
  }
};

}  // namespace
}  // namespace plimsoll::test

int main(int count, char** arguments) {
  using namespace plimsoll::test;
  expect(count == 3);
  check(hipInit(0));
  HipApi api;
  play_script(api, arguments[2]);
}
