// A HIP program that knows nothing of Plimsoll, for the stand-in: run_hip_program ROUTE SCENARIO

#include <hip/hip_runtime_api.h>

#include <numeric>
#include <thread>

#include "common/hip_extras.hpp"
#include "tracer/cuda/loader_lock.hpp"
#include "tracer/cuda/program.hpp"

namespace plimsoll::test {
namespace {

bool uses_dlsym = false;

template <class Signature>
Signature* by_route(Signature* linked, const char* name) {
  return uses_dlsym ? hip_function<Signature>(name) : linked;
}

#define PLIMSOLL_HIP(name) by_route(name, #name)

void* hip_block(std::size_t bytes) {
  void* block = nullptr;
  check(PLIMSOLL_HIP(hipMalloc)(&block, bytes));
  return block;
}

void hip_launch(hipStream_t stream, int count) {
  for (; count != 0; --count) check(PLIMSOLL_HIP(hipLaunchKernel)("_Z4idlev", 1, 1, nullptr, 0, stream));
}

/// As the CUDA programs do.
void hip_totals() {
  void* small = hip_block(2 * mebibyte);
  void* large = hip_block(6 * mebibyte);
  std::vector<unsigned char> values(mebibyte, 3);
  check(PLIMSOLL_HIP(hipMemcpy)(small, values.data(), mebibyte, hipMemcpyHostToDevice));
  check(PLIMSOLL_HIP(hipMemcpy)(large, small, mebibyte / 2, hipMemcpyDeviceToDevice));
  hip_launch(nullptr, 10);
  values.assign(mebibyte / 4, 0);
  check(PLIMSOLL_HIP(hipMemcpy)(values.data(), large, values.size(), hipMemcpyDefault));
  check(PLIMSOLL_HIP(hipFree)(small));
  check(PLIMSOLL_HIP(hipFree)(hip_block(4 * mebibyte)));
  check(PLIMSOLL_HIP(hipFree)(large));
  std::printf("%d\n", std::accumulate(values.begin(), values.end(), 0));
}

void hip_flood() {
  hipStream_t stream = nullptr;
  hipEvent_t event = nullptr;
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  check(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  hip_launch(stream, 200);
  check(hipEventRecord(event, stream));
  hip_launch(stream, 1);
  check(hipEventSynchronize(event));
  check(hipEventDestroy(event));
  std::printf("%zu\n", hip_function<std::size_t()>("hipStandInMostUnfinished")());
}

/// The tracer polls an event from before each capture.
void hip_captures() {
  for (const bool is_seen : {true, false}) {
    hipStream_t stream = nullptr;
    hipGraph_t graph = nullptr;
    check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    hip_launch(stream, 128);
    check(is_seen ? hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal)
                  : hip_function<hipError_t(hipStream_t)>("hipStandInBeginCapture")(stream));
    hip_launch(stream, 200);
    std::this_thread::sleep_for(std::chrono::milliseconds{30});
    check(hipStreamEndCapture(stream, &graph));
    check(hipGraphDestroy(graph));
  }
}

/// Under a budget of 8 MiB.
void hip_budget() {
  const auto expect_free = [](std::size_t bytes) {
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    check(hipMemGetInfo(&free_bytes, &total_bytes));
    expect(free_bytes == bytes && total_bytes == 8 * mebibyte);
  };
  hipDeviceProp_t card{};
  std::size_t card_bytes = 0;
  check(hipGetDeviceProperties(&card, 1));
  check(hipDeviceTotalMem(&card_bytes, 0));
  expect(card.totalGlobalMem == 8 * mebibyte && card_bytes == 8 * mebibyte);
  void* first = hip_block(6 * mebibyte);
  expect(hipHostFree(first) != hipSuccess && hipGetLastError() != hipSuccess);
  expect_free(2 * mebibyte);
  void* pinned = nullptr;
  check(hipHostMalloc(&pinned, 16 * mebibyte, hipHostMallocPortable | hipHostMallocMapped));
  check(hipFree(first));

  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location.type = hipMemLocationTypeDevice;
  hipMemGenericAllocationHandle_t page{};
  void* place = nullptr;
  check(hipMemCreate(&page, 2 * mebibyte, &properties, 0));
  check(hipMemAddressReserve(&place, 2 * mebibyte, 0, nullptr, 0));
  check(hipMemMap(place, 2 * mebibyte, 0, page, 0));
  check(hipMemRelease(page));
  expect_free(6 * mebibyte);
  check(hipMemUnmap(place, 2 * mebibyte));
  hip_block(8 * mebibyte);
  check(hipDeviceReset());
  expect_free(8 * mebibyte);
}

void hip_allocate_while_loading() {
  auto* const allocate = hip_function<decltype(hipMalloc)>("hipMalloc");
  hip_launch(nullptr, 1);
  void* block = nullptr;
  beside_a_constructor([&] { check(allocate(&block, mebibyte)); });
}

}  // namespace
}  // namespace plimsoll::test

int main(int count, char** arguments) {
  using namespace plimsoll::test;
  expect(count == 3);
  uses_dlsym = std::string_view{arguments[1]} == "dlsym";
  check(hipInit(0));
  const std::map<std::string_view, void (*)()> all{{"totals", hip_totals},
                                                   {"flood", hip_flood},
                                                   {"captures", hip_captures},
                                                   {"budget", hip_budget},
                                                   {"whole_card", [] { hip_block(16000 * mebibyte); }},
                                                   {"loading", hip_allocate_while_loading}};
  all.at(arguments[2])();
  check(hipGetLastError());
}
