// A program that knows nothing of `plimsoll run`, and checks what it is given under a budget of 256 MiB:
//
//     run_budget_program SCENARIO [LIBRARY]

#include <plimsoll/malloc.h>
#include <plimsoll/plimsoll.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "tracer/cuda/loader_lock.hpp"
#include "tracer/cuda/memory/program.hpp"

namespace plimsoll::test {
namespace {

const char* library_path = nullptr;

void describe_blocks() {
  take(3);
  cu::Pointer address = 0;
  std::size_t pitch = 0;
  check(cuMemAllocPitch_v2(&address, &pitch, 1000, 3000, 4));
  expect(pitch == 1024 && address % 512 == 0);
  cu::Pointer start = 0;
  std::size_t bytes = 0;
  check(cuMemGetAddressRange_v2(&start, &bytes, address + 2'500'000));
  expect(start == address && bytes == pitch * 3000);
}

void free_and_look(bool must_wait) {
  const cu::Pointer address = take(200);
  SlowWork work;
  check(cuMemsetD8Async(address, 7, 4096, work.stream));
  check(cuMemFree_v2(address));
  expect(work.is_done == must_wait);
  // This needs the same pages.
  const cu::Pointer next = take(200);
  expect(work.is_done);
  stamp(next, 4096, 9);
  check(cuCtxSynchronize());
  expect(has_stamp(next, 4096, 9));
}

void free_in_stream_order() {
  const cu::Pointer address = take(200);
  SlowWork work;
  check(cuMemFreeAsync(address, work.stream));
  expect(!work.is_done);
  take(200);
  expect(work.is_done);
}

void free_during_capture() {
  const cu::Pointer address = take(200);
  const cu::Pointer used = take(2);
  cu::Handle stream = new_stream();
  check(cuStreamBeginCapture_v2(stream, cu::capture_mode_relaxed));
  check(cuMemsetD8Async(used, 1, 16, stream));
  check(cuMemFree_v2(address));
  take(20);
  cu::Handle graph = nullptr;
  check(cuStreamEndCapture(stream, &graph));
  take(200);
}

void free_after_abandoned_capture() {
  const cu::Pointer address = take(200);
  cu::Handle stream = new_stream();
  check(cuStreamBeginCapture_v2(stream, cu::capture_mode_relaxed));
  check(cuMemFree_v2(address));
  check(cuStreamDestroy_v2(stream));
  take(200);
}

/// The pool has enough unused memory, but may not give it to the second stream.
void pool_on_two_streams() {
  cu::Handle pool = nullptr;
  check(cuDeviceGetMemPool(&pool, 0));
  for (cu::Handle stream : {new_stream(), new_stream()}) {
    cu::Pointer address = 0;
    check(cuMemAllocAsync(&address, 192 * mebibyte, stream));
    std::uint64_t held_bytes = 0;
    check(cuMemPoolGetAttribute(pool, cu::pool_reserved_now, &held_bytes));
    expect(held_bytes <= budget_bytes);
    check(cuMemFreeAsync(address, stream));
  }
}

void pool_on_another_devices_stream() {
  use_device(1);
  cu::Handle stream = new_stream();
  use_device(0);
  cu::Pointer address = 0;
  check(cuMemAllocAsync(&address, 192 * mebibyte, stream));
  expect(free_mebibytes() == 256);
  use_device(1);
  expect(free_mebibytes() == 64 && is_refused(66));
}

cu::Result map_own_pages(std::size_t mebibytes, cu::Pointer& address) {
  const std::size_t bytes = mebibytes * mebibyte;
  const cu::AllocationProperties properties{.location = {cu::location_device, 0}};
  std::uint64_t page = 0;
  if (const cu::Result result = cuMemCreate(&page, bytes, &properties, 0); result != cu::success)
    return result;
  check(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  check(cuMemMap(address, bytes, 0, page, 0));
  check(cuMemRelease(page));
  const cu::AccessDescription access{.location = properties.location};
  return cuMemSetAccess(address, bytes, &access, 1);
}

void take_turns() {
  check(cuMemFree_v2(take(200)));

  cu::Pointer mapped = 0;
  check(map_own_pages(192, mapped));
  expect(free_mebibytes() == 64 && is_refused(66) && map_own_pages(66, mapped) == cu::out_of_memory);
  check(cuMemUnmap(mapped, 192 * mebibyte));

  cu::Handle stream = new_stream();
  cu::Pointer pooled = 0;
  cu::Pointer more = 0;
  check(cuMemAllocAsync(&pooled, 192 * mebibyte, stream));
  expect(free_mebibytes() == 64 && is_refused(66));
  expect(cuMemAllocAsync(&more, 66 * mebibyte, stream) == cu::out_of_memory);
  check(cuMemFreeAsync(pooled, stream));

  const cu::ArrayShape floats{4096, 4096, 0x20, 2};
  check(cuMemFree_v2(take(200)));
  cu::Handle array = nullptr;
  check(cuArrayCreate_v2(&array, &floats));
  expect(free_mebibytes() == 128 && is_refused(130));
  check(cuArrayDestroy(array));
  take(256);
}

/// With a host limit of 256 MiB.
void overflow() {
  std::vector<cu::Pointer> blocks{take(200), take(100), 0, 0};
  check(map_own_pages(64, blocks[2]));
  check(cuMemAllocAsync(&blocks[3], 64 * mebibyte, nullptr));
  expect(is_refused(100));
  for (unsigned char index = 0; index < 4; ++index) stamp(blocks[index], 64 * mebibyte, index);
  for (unsigned char index = 0; index < 4; ++index) expect(has_stamp(blocks[index], 64 * mebibyte, index));
  for (const cu::Pointer block : blocks) {
    int type = 0;
    int which = cu::pointer_memory_type;
    void* answer = &type;
    check(cuPointerGetAttributes(1, &which, &answer, block + 100));
    expect(type == cu::memory_type_device);
  }
  check(cuMemFreeAsync(blocks[3], nullptr));
  check(cuMemFree_v2(blocks[1]));
  take(160);
}

void take_managed() {
  cu::Pointer address = 0;
  check(cuMemAllocManaged(&address, 200 * mebibyte, cu::attach_global));
  expect(is_refused(58));
  check(cuMemFree_v2(address));
  take(256);
}

void free_where_refused() {
  cu::Handle stream = new_stream();
  const cu::Pointer address = take(200);
  check(cuStreamBeginCapture_v2(stream, capture_mode_global));
  expect(cuMemFree_v2(address) != cu::success);
  cu::Handle graph = nullptr;
  cuStreamEndCapture(stream, &graph);
  expect(is_refused(58));
  stamp(address, 4096, 1);
  expect(cuMemFreeHost(detail::pointer_to(address)) != cu::success && is_refused(58));
}

void ask_for_totals() {
  // The second device has no context.
  for (const cu::Device device : {0, 1}) {
    std::size_t bytes = 0;
    if (cuDeviceTotalMem_v2(&bytes, device) == cu::success) expect(bytes == budget_bytes);
  }
  const cu::Pointer block = take(200);
  expect(free_mebibytes() == 56);
  check(cuMemFree_v2(block));
  expect(free_mebibytes() == 256);
}

void await_free_mebibytes(const auto& is_right) {
  for (int round = 0;; ++round) {
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    check(cuMemGetInfo_v2(&free_bytes, &total_bytes));
    if (is_right(free_bytes / mebibyte)) return;
    expect(round < 6000);
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
}

/// The total budget is 4 GiB. The stand-in has no contexts, and grows only when it is told to.
void count_the_drivers_own_memory() {
  const CudaExtras extras;
  SimulatedGpu* gpu = nullptr;
  if (extras.stand_in_gpu != nullptr) check(extras.stand_in_gpu(0, &gpu));
  if (gpu != nullptr) gpu->set_taken_by_others(300 * mebibyte);
  await_free_mebibytes([](std::size_t mebibytes) { return mebibytes <= 4096 - 100; });
  expect(is_refused(4000));
  const cu::Pointer block = take(8);
  if (gpu == nullptr) return;
  await_free_mebibytes([](std::size_t mebibytes) { return mebibytes == 4096 - 308; });
  check(cuMemFree_v2(block));
  // That much is not the driver's.
  gpu->set_taken_by_others(3000 * mebibyte);
  await_free_mebibytes([](std::size_t mebibytes) { return mebibytes == 4096 - 1024; });
  gpu->set_taken_by_others(0);
  await_free_mebibytes([](std::size_t mebibytes) { return mebibytes == 4096; });
}

/// Another process keeps asking this one for its unused pages.
void reset_while_asked() {
  for (int round = 0; round < 150; ++round) {
    use_device(0);
    cu::Pointer block = 0;
    if (cuMemAlloc_v2(&block, 8 * mebibyte) == cu::success) check(cuMemFree_v2(block));
    std::this_thread::sleep_for(std::chrono::microseconds{round * 20});
    check(cuDevicePrimaryCtxReset_v2(0));
  }
  use_device(0);
}

/// The total budget is 64 MiB. It goes on until the program is killed.
void keep_asking() {
  take(40);
  std::puts("asking");
  std::fflush(stdout);
  for (int round = 0; round < 100'000; ++round) {
    expect(is_refused(40));
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

void allocate_while_loading() {
  cu::Pointer address = 0;
  auto* const allocate =
      reinterpret_cast<decltype(&cuMemAlloc_v2)>(dlsym(CudaExtras{}.library, "cuMemAlloc_v2"));
  beside_a_constructor([&] { check(allocate(&address, mebibyte)); });
}

void release_between() {
  for (unsigned char round = 0; round < 3; ++round) {
    stamp(take(200), 4096, round);
    check(cuDevicePrimaryCtxRelease_v2(0));
    use_device(0);
  }
}

/// The other device waits for this thread, which needs only a block that was freed before.
void free_beside_a_gated_device() {
  const cu::Pointer early = take(100);
  const cu::Pointer late = take(100);
  use_device(1);
  void* gate = nullptr;
  check(cuMemHostAlloc(&gate, 4, cu::host_portable_and_mapped));
  cu::Handle gated = new_stream();
  check(cuStreamWaitValue32_v2(gated, detail::address_of(gate), 1, cu::wait_until_at_least));
  use_device(0);
  alarm(20);
  check(cuMemFree_v2(early));
  const SlowWork work;
  check(cuMemFreeAsync(late, work.stream));
  take(140);
  std::atomic_ref{*static_cast<std::uint32_t*>(gate)} = 1;
  check(cuCtxSynchronize());
}

/// The stand-in's card has 16 GiB, and no array and no such block can overflow.
void fill_the_card() {
  take(15600);
  const cu::ArrayShape floats{8192, 8192, 0x20, 2};
  cu::Handle array = nullptr;
  check(cuArrayCreate_v2(&array, &floats));
}

void reset_between() {
  take(200);
  check(cuDevicePrimaryCtxReset_v2(0));
  use_device(0);
  stamp(take(200), 4096, 1);
  expect(is_refused(58));
}

void use_two_devices() {
  const cu::Pointer first = take(200);
  stamp(first, 4096, 5);
  use_device(1);
  const cu::Pointer second = take(200);
  expect(is_refused(58));
  check(cuMemcpyDtoD_v2(second, first, 4096));
  expect(has_stamp(second, 4096, 5));
  check(cuMemFree_v2(first));
  use_device(0);
  take(256);
}

/// The peer allocates nothing, and its work is still queued when the owner frees.
void free_what_a_peer_uses() {
  const cu::Pointer address = take(200);
  cu::Handle owner = use_device(0);
  use_device(1);
  check(cuCtxEnablePeerAccess(owner, 0));
  SlowWork work;
  check(cuMemcpyAsync(address + 4096, address, 4096, work.stream));
  use_device(0);
  check(cuMemFree_v2(address));
  take(200);
  expect(work.is_done);
}

void allocate_in_a_graph() {
  cu::Handle stream = new_stream();
  check(cuStreamBeginCapture_v2(stream, cu::capture_mode_relaxed));
  cu::Pointer address = 0;
  expect(cuMemAllocAsync(&address, 300 * mebibyte, stream) == cu::out_of_memory);
  check(cuMemAllocAsync(&address, 192 * mebibyte, stream));
  expect(is_refused(66));
  cu::Handle graph = nullptr;
  check(cuStreamEndCapture(stream, &graph));
}

void churn_on_threads() {
  const auto churn = [](unsigned seed) {
    use_device(0);
    std::mt19937 random{seed};
    std::vector<std::pair<cu::Pointer, std::size_t>> live(4);
    for (int round = 0; round < 150; ++round) {
      auto& [address, bytes] = live[random() % live.size()];
      if (address != 0) {
        expect(has_stamp(address, bytes, static_cast<unsigned char>(bytes)));
        check(cuMemFree_v2(address));
      }
      bytes = 1 + (random() % (std::size_t{1} << (8 + (random() % 16))));
      check(cuMemAlloc_v2(&address, bytes));
      stamp(address, bytes, static_cast<unsigned char>(bytes));
    }
  };
  std::array<std::jthread, 4> threads;
  for (unsigned seed = 0; seed < threads.size(); ++seed) threads.at(seed) = std::jthread{churn, seed};
}

#define PLIMSOLL_CALL(name) reinterpret_cast<decltype(&(name))>(dlsym(dlopen(library_path, RTLD_NOW), #name))

plimsoll_device* open_linked(const char* name, const char* budget) {
  plimsoll_device_options options = PLIMSOLL_DEVICE_OPTIONS_INIT;
  options.budget = budget;
  static plimsoll_device* device = nullptr;  // It stays open until the program ends.
  check(PLIMSOLL_CALL(plimsoll_device_open)(name, &options, &device));
  return device;
}

void link_with_a_small_budget() {
  open_linked("cuda:0", "16MiB");
  take(200);
}

void link_and_use_the_host() {
  open_linked("cuda:0", "16MiB");
  for (int round = 0; round < 2; ++round) {
    void* block = nullptr;
    check(PLIMSOLL_CALL(plimsoll_malloc)(100, 0, nullptr, &block));
  }
}

void link_plimsoll() {
  plimsoll_device* device = open_linked("cuda:0", "4GiB");
  plimsoll_statistics statistics = PLIMSOLL_STATISTICS_INIT;
  check(PLIMSOLL_CALL(plimsoll_get_statistics)(device, &statistics));
  expect(statistics.budget_bytes == budget_bytes);

  void* block = nullptr;
  void* more = nullptr;
  check(PLIMSOLL_CALL(plimsoll_allocate)(device, 150 * mebibyte, nullptr, nullptr, &block));
  const cu::Pointer own = take(100);
  expect(is_refused(8));
  expect(PLIMSOLL_CALL(plimsoll_allocate)(device, 8 * mebibyte, nullptr, nullptr, &more) ==
         PLIMSOLL_OUT_OF_MEMORY);
  check(cuMemFree_v2(own));
  check(PLIMSOLL_CALL(plimsoll_free)(block));
  PLIMSOLL_CALL(plimsoll_device_close)(device);
  check(cuCtxSynchronize());
  take(250);
}
#undef PLIMSOLL_CALL

}  // namespace
}  // namespace plimsoll::test

int main(int count, char** arguments) {
  using namespace plimsoll::test;
  BudgetScenarios scenarios{{"describe", describe_blocks},
                            {"free_waits", [] { free_and_look(true); }},
                            {"free_returns", [] { free_and_look(false); }},
                            {"free_async", free_in_stream_order},
                            {"capture", free_during_capture},
                            {"abandoned_capture", free_after_abandoned_capture},
                            {"pool_grows", pool_on_two_streams},
                            {"pool_elsewhere", pool_on_another_devices_stream},
                            {"turns", take_turns},
                            {"overflow", overflow},
                            {"past_the_card", [] { take(12 << 10U), take(3 << 10U), take(600); }},
                            {"managed", take_managed},
                            {"refused_frees", free_where_refused},
                            {"totals", ask_for_totals},
                            {"reset_while_asked", reset_while_asked},
                            {"keep_asking", keep_asking},
                            {"drivers_own", count_the_drivers_own_memory},
                            {"loading", allocate_while_loading},
                            {"last_release", release_between},
                            {"gated_peer", free_beside_a_gated_device},
                            {"whole_card", fill_the_card},
                            {"linked_small", link_with_a_small_budget},
                            {"linked_system", link_and_use_the_host},
                            {"reset", reset_between},
                            {"two_devices", use_two_devices},
                            {"peer", free_what_a_peer_uses},
                            {"graph", allocate_in_a_graph},
                            {"threads", churn_on_threads},
                            {"linked", link_plimsoll}};
  scenarios.merge(observing_scenarios());
  expect(count == 3 && scenarios.contains(arguments[1]));
  library_path = arguments[2];
  check(cuInit(0));
  use_device(0);
  scenarios.at(arguments[1])();

  if (const CudaExtras extras; extras.stand_in_gpu != nullptr) {
    SimulatedGpu* gpu = nullptr;
    check(extras.stand_in_gpu(0, &gpu));
    for (const std::string& violation : gpu->take_violations())
      std::fprintf(stderr, "%s\n", violation.c_str());
    std::printf("peak %zu\n", gpu->take_peak_bytes() / mebibyte);
  }
}
