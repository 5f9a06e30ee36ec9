// Scenarios whose commands and waits the tests count. Each stream gets another number of launches, by which
// they tell the streams apart.

#include <atomic>
#include <numeric>
#include <thread>

#include "tracer/cuda/loader_lock.hpp"
#include "tracer/cuda/program.hpp"

namespace plimsoll::test {
namespace {

using detail::address_of;

/// runtime_program.cu does the same.
void totals(CudaProgram& cuda) {
  const cu::Pointer small = cuda.allocate(2 * mebibyte);
  const cu::Pointer large = cuda.allocate(6 * mebibyte);
  std::vector<unsigned char> values(mebibyte, 3);
  check(cuda.cuMemcpyHtoD(small, values.data(), mebibyte));
  check(cuda.cuMemcpyDtoD(large, small, mebibyte / 2));
  cuda.launch(nullptr, 10);
  values.assign(mebibyte / 4, 0);
  check(cuda.cuMemcpyDtoH(values.data(), large, values.size()));
  check(cuda.cuMemFree(small));
  const cu::Pointer later = cuda.allocate(4 * mebibyte);
  check(cuda.cuMemFree(later));
  check(cuda.cuMemFree(large));
  std::printf("%d\n", std::accumulate(values.begin(), values.end(), 0));
}

void copies(CudaProgram& cuda) {
  cu::Handle stream = cuda.make_stream();
  const cu::Pointer host = address_of(cuda.pin(mebibyte));
  const cu::Pointer first = cuda.allocate(mebibyte);
  const cu::Pointer second = cuda.allocate(mebibyte);
  check(cuda.cuMemcpyAsync(first, host, 100, stream));
  check(cuda.cuMemcpyAsync(host + 512, host, 200, stream));
  const cu::Copy2D rows{{.device = first, .pitch = 512}, {.device = host, .pitch = 1024}, 30, 10};
  check(cuda.cuMemcpy2DAsync(&rows, stream));
  const cu::Copy3D volume{{.device = first, .pitch = 512, .height = 8},
                          {.z = 1, .device = second, .pitch = 512, .height = 8},
                          20,
                          5,
                          4};
  check(cuda.cuMemcpy3DAsync(&volume, stream));
  check(cuda.cuMemcpyPeerAsync(second, cuda.context, first, cuda.context, 500, stream));
  check(cuda.cuMemsetD8Async(first, 1, 64, stream));
  check(cuda.cuMemcpyAsync(second + 8192, host + 65536, 600, nullptr));
  const cu::Copy2D refused{{.device = first, .pitch = 1}, {.device = host, .pitch = 1}, 30, 10};
  expect(cuda.cuMemcpy2DAsync(&refused, stream) != cu::success);
  check(cuda.cuCtxSynchronize());
}

void batch(CudaProgram& cuda) {
  auto* copy =
      reinterpret_cast<decltype(&cuMemcpyBatchAsync_v2)>(CudaProgram::form_of("cuMemcpyBatchAsync", 13000));
  if (copy == nullptr) {
    std::puts("no batches");
    return;
  }
  cu::Handle stream = cuda.make_stream();
  const cu::Pointer host = address_of(cuda.pin(mebibyte));
  const cu::Pointer device = cuda.allocate(mebibyte);
  std::array to{device, device + 1024, host + 2048};
  std::array from{host, host + 1024, device + 2048};
  std::array<std::size_t, 3> bytes{10, 20, 40};
  std::array<int, 6> in_stream_order{1};
  std::size_t start = 0;
  check(copy(to.data(), from.data(), bytes.data(), bytes.size(), in_stream_order.data(), &start, 1, stream));
  check(cuda.cuStreamSynchronize(stream));
}

void peers(CudaProgram& cuda) {
  const cu::Pointer here = cuda.allocate(mebibyte);
  cu::Handle other = nullptr;
  check(cuda.cuDevicePrimaryCtxRetain(&other, 1));
  check(cuda.cuCtxSetCurrent(other));
  const cu::Pointer there = cuda.allocate(mebibyte);
  check(cuda.cuMemcpyPeerAsync(there, other, here, cuda.context, 700, nullptr));
  check(cuda.cuCtxSetCurrent(cuda.context));
  cuda.launch(nullptr, 2);
  check(cuda.cuCtxSynchronize());
}

void events(CudaProgram& cuda) {
  cu::Handle producer = cuda.make_stream();
  cu::Handle consumer = cuda.make_stream();
  cu::Handle polled = cuda.make_stream();
  cu::Handle event = cuda.make_event();
  cuda.launch(producer, 3);
  check(cuda.cuEventRecord(event, producer));
  cuda.launch(producer, 2);
  check(cuda.cuStreamWaitEvent(consumer, event, 0));
  cuda.launch(consumer, 7);
  check(cuda.cuStreamSynchronize(consumer));

  cuda.launch(polled, 4);
  check(cuda.cuEventRecord(event, polled));
  cuda.launch(polled, 5);
  while (cuda.cuEventQuery(event) == cu::not_ready) std::this_thread::yield();
}

void legacy(CudaProgram& cuda) {
  cu::Handle blocking = cuda.make_stream(0);
  cu::Handle apart = cuda.make_stream();
  cuda.launch(nullptr, 2);
  cuda.launch(blocking, 3);
  cuda.launch(apart, 4);
  check(cuda.cuStreamSynchronize(nullptr));
  cuda.launch(nullptr, 5);
  cuda.launch(blocking, 3);
  cuda.launch(nullptr, 1);
  check(cuda.cuStreamSynchronize(blocking));
}

void per_thread(CudaProgram& cuda) {
  auto* launch =
      reinterpret_cast<decltype(&cuLaunchKernel)>(CudaProgram::form_of("cuLaunchKernel", 12000, 2));
  auto* wait =
      reinterpret_cast<decltype(&cuStreamSynchronize)>(CudaProgram::form_of("cuStreamSynchronize", 12000, 2));
  const auto work = [&](int count, bool waits) {
    check(cuda.cuCtxSetCurrent(cuda.context));
    for (; count != 0; --count) check(launch(cuda.kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    cuda.launch(detail::pointer_to(cu::per_thread_stream));
    if (waits) check(wait(nullptr));
  };
  std::thread{work, 2, true}.join();
  std::thread{work, 4, false}.join();
  work(6, true);
}

void reused_handles(CudaProgram& cuda) {
  for (const std::size_t count : {2U, 3U, 4U}) {
    cu::Handle stream = cuda.make_stream();
    cuda.launch(stream, count);
    check(cuda.cuStreamDestroy(stream));
    if (count == 3) check(cuda.cuCtxSynchronize());
  }
}

void reset(CudaProgram& cuda) {
  for (const bool by_release : {false, true}) {
    std::ignore = cuda.make_event();
    cu::Handle stream = cuda.make_stream();
    cuda.launch(stream, 150);
    cu::Handle again = nullptr;
    check(cuda.cuDevicePrimaryCtxRetain(&again, 0));
    check(cuda.cuDevicePrimaryCtxRelease(0));
    cuda.launch(stream, by_release ? 160 : 150);
    if (!by_release) check(cuda.cuDevicePrimaryCtxReset(0));
    check(cuda.cuDevicePrimaryCtxRelease(0));
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    if (!by_release) cuda.start();
  }
}

void capture(CudaProgram& cuda) {
  cu::Handle captured = cuda.make_stream();
  cu::Handle beside = cuda.make_stream();
  cuda.launch(captured, 200);
  check(cuda.cuStreamBeginCapture(captured, capture_mode_global));
  cuda.launch(captured, 300);
  std::thread{[&] {
    check(cuda.cuCtxSetCurrent(cuda.context));
    cuda.launch(beside, 400);
  }}.join();
  std::this_thread::sleep_for(std::chrono::milliseconds{20});
  cu::Handle graph = nullptr;
  cu::Handle executable = nullptr;
  check(cuda.cuStreamEndCapture(captured, &graph));
  check(cuda.cuGraphInstantiateWithFlags(&executable, graph, 0));
  check(cuda.cuGraphLaunch(executable, captured));
  const cu::LaunchConfig config{{1, 1, 1}, {1, 1, 1}, 0, captured};
  check(cuda.cuLaunchKernelEx(&config, cuda.kernel, nullptr, nullptr));
  check(cuda.cuLaunchHostFunc(captured, [](void*) {}, nullptr));
  check(cuda.cuCtxSynchronize());
  check(cuda.cuGraphExecDestroy(executable));
  check(cuda.cuGraphDestroy(graph));
}

void never_waits(CudaProgram& cuda) {
  cuda.launch(cuda.make_stream(), 256);
  // The kernels must run, and the tracer must poll, even on a busy machine.
  std::this_thread::sleep_for(std::chrono::milliseconds{1500});
}

void abandon_capture(CudaProgram& cuda, bool by_reset) {
  cu::Handle stream = cuda.make_stream();
  check(cuda.cuStreamBeginCapture(stream, cu::capture_mode_relaxed));
  check(by_reset ? cuda.cuDevicePrimaryCtxReset(0) : cuda.cuStreamDestroy(stream));
  if (by_reset) cuda.start();
  never_waits(cuda);
}

void future(CudaProgram& cuda) {
  int answer = 0;
  cuda.launch(nullptr);
  void* wait = CudaProgram::form_of("cuStreamSynchronize", future_version);
  check(reinterpret_cast<cu::Result (*)(int*, cu::Handle)>(wait)(&answer, nullptr));
  expect(answer == future_version);
  expect(CudaProgram::form_of("cuCtxCreate", 12000) == nullptr);
}

/// Prints the most kernels that the stand-in had queued.
void flood(CudaProgram& cuda) {
  cuda.launch(cuda.make_stream(), 200);
  check(cuda.cuCtxSynchronize());
  StandInCounts counts;
  if (const CudaExtras extras; extras.stand_in_counts != nullptr) extras.stand_in_counts(&counts);
  std::printf("%zu\n", counts.most_unfinished_kernels);
}

/// Work that cannot start until the program has submitted all of it.
void gated(CudaProgram& cuda) {
  cu::Handle stream = cuda.make_stream();
  auto* gate = new (cuda.pin(4096)) std::atomic<std::uint32_t>{0};
  cuda.launch(stream);  // A first launch may load code, and wait for the device.
  for (std::uint32_t round = 1; round <= 4; ++round) {
    if (round % 2 == 0) {
      check(cuda.cuStreamWaitValue32(stream, address_of(gate), round, cu::wait_until_at_least));
    } else {
      const cu::HostFunction await_even = [](void* data) {
        while (*static_cast<std::atomic<std::uint32_t>*>(data) % 2 == 0) {
          std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
      };
      check(cuda.cuLaunchHostFunc(stream, await_even, gate));
    }
    cuda.launch(stream, 100);
    *gate = round;
    check(cuda.cuStreamSynchronize(stream));
  }
}

}  // namespace

CudaScenario work_scenario(std::string_view name) {
  const std::map<std::string_view, CudaScenario> all{
      {"totals", totals},
      {"copies", copies},
      {"batch", batch},
      {"peers", peers},
      {"events", events},
      {"legacy", legacy},
      {"per_thread", per_thread},
      {"reused_handles", reused_handles},
      {"reset", reset},
      {"capture", capture},
      {"never_waits", never_waits},
      {"capture_destroyed", [](CudaProgram& cuda) { abandon_capture(cuda, false); }},
      {"capture_reset", [](CudaProgram& cuda) { abandon_capture(cuda, true); }},
      {"loading", [](CudaProgram& cuda) { beside_a_constructor([&] { totals(cuda); }); }},
      {"future", future},
      {"flood", flood},
      {"gated", gated}};
  return all.contains(name) ? all.at(name) : nullptr;
}

}  // namespace plimsoll::test
