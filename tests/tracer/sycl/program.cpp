// Usage: run_sycl_program SCENE
// A SYCL program for `plimsoll run`, on the default device.

#include <link.h>
#include <malloc.h>

#include <atomic>
#include <future>
#include <plimsoll/sycl.hpp>
#include <sycl/backend/opencl.hpp>

#include "../../stand_in/intel/simulation.hpp"
#include "../queues/scenes.hpp"

class Advance;
class Gate;

namespace {

using scenes::mib;

#ifdef SYCL_LANGUAGE_VERSION

sycl::event launch(sycl::queue& queue, void* block, int delay) {
  return queue.submit([&](sycl::handler& group) {
    group.single_task<Advance>([data = static_cast<volatile int*>(block), delay] {
      for (int step = 0; step < delay; ++step) data[1] = data[1] ^ step;
      data[0] = data[0] + 1;
    });
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): an atomic_ref needs it.
void wait_until_set(sycl::queue& queue, int* flag) {
  queue.submit([&](sycl::handler& group) {
    group.single_task<Gate>([=] {
      while (sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>{*flag}.load() ==
             0) {
      }
    });
  });
}

#else

// Without a SYCL compiler the kernels are built from OpenCL C, for the CPU device.

sycl::kernel build(const sycl::context& context, const char* name, const char* source) {
  cl_program program = clCreateProgramWithSource(sycl::get_native<sycl::backend::opencl>(context), 1, &source,
                                                 nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
  return sycl::make_kernel<sycl::backend::opencl>(clCreateKernel(program, name, nullptr), context);
}

template <class... Arguments>
sycl::event launch_kernel(sycl::queue& queue, const sycl::kernel& kernel, Arguments... arguments) {
  return queue.submit([&](sycl::handler& group) {
    group.set_args(arguments...);
    group.single_task(kernel);
  });
}

sycl::event launch(sycl::queue& queue, void* block, int delay) {
  static const auto* const kernel = new sycl::kernel{build(queue.get_context(), "Advance", R"(
    kernel void Advance(global volatile int* data, int delay) {
      for (int step = 0; step < delay; ++step) data[1] ^= step;
      data[0] += 1;
    })")};
  return launch_kernel(queue, *kernel, block, delay);
}

void wait_until_set(sycl::queue& queue, int* flag) {
  launch_kernel(
      queue,
      build(queue.get_context(), "Gate", "kernel void Gate(global volatile int* flag) { while (!*flag); }"),
      flag);
}

#endif

struct Sycl final : scenes::Backend {
  void* allocate(std::size_t bytes) override { return sycl::malloc_device(bytes, queue); }
  void release(void* block) override { sycl::free(block, queue); }
  void upload(void* block, std::size_t offset, const void* host, std::size_t bytes) override {
    queue.memcpy(static_cast<char*>(block) + offset, host, bytes);
  }
  void download(void* host, void* block, std::size_t bytes) override {
    queue.memcpy(host, block, bytes).wait();
  }
  void copy(void* to, void* from, std::size_t bytes) override { queue.memcpy(to, from, bytes); }
  void advance(void* block, int delay) override { launch(queue, block, delay); }
  void wait() override { queue.wait(); }
  void close_gate() override {
    gate = sycl::malloc_host<int>(1, queue);
    *gate = 0;
    wait_until_set(queue, gate);
  }
  void open_gate() override {
    std::atomic_ref{* gate} = 1;
    queue.wait();
    sycl::free(gate, queue);
  }
  std::size_t total_bytes() override {
    return queue.get_device().get_info<sycl::info::device::global_mem_size>();
  }
  std::size_t largest_bytes() override {
    return queue.get_device().get_info<sycl::info::device::max_mem_alloc_size>();
  }

  sycl::queue queue{sycl::property::queue::in_order{}};
  int* gate = nullptr;
};

void event_each_round(Sycl& backend, bool is_kept) {
  void* block = backend.zeroed(mib);
  for (int round = 0; round < 1000; ++round) {
    auto event = std::make_unique<sycl::event>(launch(backend.queue, block, 0));
    event->wait();
    if (is_kept) std::ignore = event.release();
  }
  backend.finish_with(block);
}

void use_every_kind(sycl::queue& queue) {
  const std::vector<void*> blocks{sycl::aligned_alloc_device(128, mib, queue),
                                  sycl::malloc_shared(2 * mib, queue), sycl::malloc_host(3 * mib, queue)};
  queue.memcpy(blocks[0], blocks[2], 1000);
  queue.memcpy(blocks[2], blocks[1], 2000);
  queue.memset(blocks[0], 0, mib).wait();
  for (void* block : blocks) sycl::free(block, queue);
}

void use_buffers(sycl::queue& queue, std::size_t length) {
  const sycl::range count{length};
  std::vector<sycl::buffer<int>> buffers;
  try {
    while (buffers.size() < 2) {
      sycl::buffer<int> buffer{count};
      queue.submit([&](sycl::handler& group) {
        group.fill(sycl::accessor{buffer, group, sycl::write_only, sycl::no_init}, 7);
      });
      queue.wait_and_throw();
      buffers.push_back(buffer);
    }
  } catch (const sycl::exception&) {
    std::printf("refused\n");
  }
  for (sycl::buffer<int>& buffer : buffers)
    std::printf("%d\n", sycl::host_accessor{buffer, sycl::read_only}[mib - 1]);
}

/// DPC++ keeps the kernels in its scheduler, and submits them from its own thread when the task ends.
void wait_behind_a_host_task(Sycl& backend) {
  void* block = backend.zeroed(mib);
  std::promise<void> opened;
  backend.queue.submit([&](sycl::handler& group) { group.host_task([&] { opened.get_future().wait(); }); });
  for (int round = 0; round < 100; ++round) backend.advance(block, 100'000);
  opened.set_value();
  backend.finish_with(block);
}

void use_default_queue(Sycl& backend) {
  sycl::queue unordered;
  void* block = backend.zeroed(mib);
  for (int round = 0; round < 300; ++round) launch(unordered, block, 400'000);
  unordered.wait();
  backend.release(block);
}

void use_own_queue(Sycl& backend) {
  const plimsoll::Device device = plimsoll::open_device(backend.queue);
  const plimsoll::Stream stream = plimsoll::wrap_queue(device, backend.queue);
  void* block = device.allocate(mib, stream);
  stream.fill(static_cast<int*>(block), 0, 2);
  backend.advance(block, 0);
  std::printf("count %d\n", backend.count_in(block));
  device.deallocate(block, stream);
  stream.synchronize();

  int runtimes = 0;
  const auto count = [](dl_phdr_info* library, std::size_t /*bytes*/, void* total) {
    *static_cast<int*>(total) += std::strstr(library->dlpi_name, "/libsycl.so") != nullptr ? 1 : 0;
    return 0;
  };
  dl_iterate_phdr(count, &runtimes);
  std::printf("libsycl is loaded %d time\n", runtimes);
}

void open_after_loading(sycl::queue& queue, const char* library) {
  const plimsoll::Device device = plimsoll::open_device(queue);
  dlopen(library, RTLD_NOW);
  static_cast<void>(plimsoll::wrap_queue(device, queue));
}

// These need Intel's simulated GPU.

void copy_without_waiting(Sycl& backend, sycl::queue queue) {
  void* block = backend.zeroed(mib);
  queue.memset(block, 0, 4).wait();
  plimsoll::test::intel_simulation().is_busy = true;
  const std::size_t before = mallinfo2().uordblks;
  for (int round = 0; round < 8000; ++round) queue.memset(block, 0, 4);
  std::printf("%zu\n", mallinfo2().uordblks - before);
  plimsoll::test::intel_simulation().is_busy = false;
  queue.wait();
}

void keep_barriers(Sycl& backend) {
  void* block = backend.zeroed(mib);
  for (sycl::queue queue : {backend.queue, sycl::queue{}}) {
    std::vector<sycl::event> kept;
    queue.memset(block, 0, 4).wait();
    for (int round = 0; round < 50; ++round) {
      plimsoll::test::intel_simulation().is_busy = true;
      if (round % 2 == 0) queue.memset(block, 0, 4);
      kept.push_back(queue.submit([](sycl::handler& group) { group.ext_oneapi_barrier(); }));
      plimsoll::test::intel_simulation().is_busy = false;
      kept.back().wait();
      queue.memset(block, 0, 4).wait();
    }
    for (sycl::event& event : kept) event.wait();
  }
  backend.release(block);
}

void record_natively([[maybe_unused]] Sycl& backend) {
#if __SYCL_COMPILER_VERSION >= 20261118  // That is oneAPI 2026.2.
  namespace graphs = sycl::ext::oneapi::experimental;
  void* block = backend.allocate(mib);
  graphs::command_graph graph{backend.queue, {graphs::property::graph::enable_native_recording{}}};
  graph.begin_recording(backend.queue);
  for (int round = 0; round < 10; ++round) backend.queue.memset(block, 0, 4);
  graph.end_recording();
  backend.queue.ext_oneapi_graph(graph.finalize()).wait();
  std::printf("recorded");
#endif
}

void allocate_through_both(Sycl& backend) {
  constexpr sycl::backend level_zero = sycl::backend::ext_oneapi_level_zero;
  void* loader = dlopen("libze_loader.so.1", RTLD_NOW);
  reinterpret_cast<int (*)(int)>(dlsym(loader, "zeInit"))(0);
  auto* allocate = reinterpret_cast<int (*)(void*, const void*, std::size_t, std::size_t, void*, void**)>(
      dlsym(loader, "zeMemAllocDevice"));
  const auto ask_level_zero = [&] {
    const std::array<std::uint64_t, 3> description{0x15};
    void* block = nullptr;
    allocate(sycl::get_native<level_zero>(backend.queue.get_context()), &description, 4 * mib, 0,
             sycl::get_native<level_zero>(backend.queue.get_device()), &block);
    return block;
  };
  const auto tell = [](void* block) { std::printf("%s ", block != nullptr ? "granted" : "refused"); };
  void* first = backend.allocate(4 * mib);
  tell(ask_level_zero());
  backend.release(first);
  tell(ask_level_zero());
  tell(backend.allocate(4 * mib));
}

}  // namespace

int main(int argc, char** argv) try {
  Sycl backend;
  return scenes::play(argc, argv, backend,
                      {{"kept_events", [&] { event_each_round(backend, true); }},
                       {"waited_events", [&] { event_each_round(backend, false); }},
                       {"every_kind", [&] { use_every_kind(backend.queue); }},
                       {"buffers", [&] { use_buffers(backend.queue, mib); }},
                       {"huge_buffer", [&] { use_buffers(backend.queue, std::size_t{1} << 40U); }},
                       {"host_task", [&] { wait_behind_a_host_task(backend); }},
                       {"default_queue", [&] { use_default_queue(backend); }},
                       {"own_queue", [&] { use_own_queue(backend); }},
                       {"second_release", [&] { open_after_loading(backend.queue, argv[2]); }},
                       {"busy_in_order", [&] { copy_without_waiting(backend, backend.queue); }},
                       {"busy_out_of_order", [&] { copy_without_waiting(backend, sycl::queue{}); }},
                       {"kept_barriers", [&] { keep_barriers(backend); }},
                       {"native_graph", [&] { record_natively(backend); }},
                       {"both_apis", [&] { allocate_through_both(backend); }},
                       {"plimsoll", [] { scenes::use_plimsoll("sycl:0"); }}});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
