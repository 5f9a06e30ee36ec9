// Usage: run_sycl_program SCENE
// A SYCL program for `plimsoll run`, on the default device.

#include <atomic>
#include <future>
#include <sycl/sycl.hpp>

#include "../queues/scenes.hpp"

class Advance;
class Gate;

namespace {

using scenes::mib;

template <class Name, class Kernel>
sycl::event start(sycl::queue& queue, Kernel kernel) {
  return queue.submit([&](sycl::handler& group) { group.single_task<Name>(kernel); });
}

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
    start<Gate>(queue, [is_open = gate] {
      while (
          sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>{*is_open}.load() ==
          0) {
      }
    });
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

  static sycl::event launch(sycl::queue& on, void* block, int delay) {
    return start<Advance>(on, [data = static_cast<volatile int*>(block), delay] {
      for (int step = 0; step < delay; ++step) data[1] = data[1] ^ step;
      data[0] = data[0] + 1;
    });
  }

  sycl::queue queue{sycl::property::queue::in_order{}};
  int* gate = nullptr;
};

void event_each_round(Sycl& backend, bool is_kept) {
  void* block = backend.zeroed(mib);
  for (int round = 0; round < 1000; ++round) {
    auto event = std::make_unique<sycl::event>(Sycl::launch(backend.queue, block, 0));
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
  for (int round = 0; round < 300; ++round) Sycl::launch(unordered, block, 400'000);
  unordered.wait();
  backend.release(block);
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
                       {"plimsoll", [] { scenes::use_plimsoll("sycl:0"); }}});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
