// A small kernel for each iteration on sycl:0: through a raw pointer, through a Buffer's views, and through
// sycl::buffer's accessors. Then a small copy with its wait, through a Stream and through the queue.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <plimsoll/sycl.hpp>

namespace {

namespace pl = plimsoll;

constexpr std::size_t count = 1024;

template <class Step>
double microseconds_of(sycl::queue& queue, Step step, int iterations = 5000) {
  const auto start = std::chrono::steady_clock::now();
  for (int iteration = 1; iteration <= iterations; ++iteration) {
    step();
    if (iteration % 1000 == 0) queue.wait();
  }
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count() /
         iterations;
}

/// Prints the members of a JSON object.
void time_small_copies(const pl::Stream& stream, sycl::queue& queue, int* to) {
  const std::array<int, 64> from{};
  double stream_us = 1e9;
  double event_us = 1e9;
  double queue_us = 1e9;
  // Short turns, so that some of them have the processor to themselves.
  const auto keep_best = [&](double& best_us, auto step) {
    best_us = std::min(best_us, microseconds_of(queue, step, 128));
  };
  for (int turn = 0; turn < 300; ++turn) {
    keep_best(stream_us, [&] {
      stream.copy(to, from.data(), sizeof from);
      stream.synchronize();
    });
    keep_best(event_us, [&] { queue.memcpy(to, from.data(), sizeof from).wait(); });
    keep_best(queue_us, [&] {
      queue.memcpy(to, from.data(), sizeof from);
      queue.wait();
    });
  }
  std::printf(R"("copy_us":%f,"memcpy_event_wait_us":%f,"memcpy_queue_wait_us":%f,)", stream_us, event_us,
              queue_us);
}

}  // namespace

int main() try {
  const pl::Stream stream = pl::Device::open("sycl:0").make_stream();
  sycl::queue queue = pl::queue_of(stream);
  pl::Buffer ours{std::vector<int>(count)};
  std::vector<int> zeros(count);
  sycl::buffer theirs{zeros};
  pl::Array<int> raw{stream.device(), count, stream};
  stream.fill(raw.data(), 0, count);
  const auto launch = [&](int* data) {
    queue.submit([&](sycl::handler& group) {
      group.parallel_for(sycl::range{count}, [=](sycl::id<1> index) { ++data[index]; });
    });
  };
  double view_us = 1e9;
  double submit_us = 1e9;
  double pointer_us = 1e9;
  double accessor_us = 1e9;
  for (int turn = 0; turn < 21; ++turn) {
    view_us = std::min(view_us, microseconds_of(queue, [&] {
                         const auto view = ours.read_write(stream);
                         launch(view.data());
                       }));
    submit_us =
        std::min(submit_us, microseconds_of(queue, [&] {
                   pl::submit(stream, [&](sycl::handler& group) {
                     int* data = ours.read_write(stream).data();
                     group.parallel_for(sycl::range{count}, [=](sycl::id<1> index) { ++data[index]; });
                   });
                 }));
    pointer_us = std::min(pointer_us, microseconds_of(queue, [&] { launch(raw.data()); }));
    accessor_us =
        std::min(accessor_us, microseconds_of(queue, [&] {
                   queue.submit([&](sycl::handler& group) {
                     const sycl::accessor data{theirs, group};
                     group.parallel_for(sycl::range{count}, [=](sycl::id<1> index) { ++data[index]; });
                   });
                 }));
  }
  if (ours.read_host()[0] != 2 * theirs.get_host_access()[0]) throw std::runtime_error{"the results differ"};
  std::putchar('{');
  time_small_copies(stream, queue, raw.data());
  std::printf(R"("view_us":%f,"submit_us":%f,"accessor_us":%f,"pointer_us":%f})", view_us, submit_us,
              accessor_us, pointer_us);
  std::putchar('\n');
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
