// Hands a vector to a SYCL kernel in one line: as a Buffer, and as a sycl::buffer for code with accessors.

#include <iostream>
#include <numeric>
#include <plimsoll/sycl_buffer.hpp>

namespace {

namespace pl = plimsoll;

constexpr std::size_t count = 1'000'000;

std::vector<int> load() {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

}  // namespace

int main() try {
  const pl::Stream stream = pl::Device::open("sycl").make_stream();
  sycl::queue queue = pl::queue_of(stream);

  pl::Buffer values{load()};
  {
    const auto view = values.read_write(stream);
    queue.parallel_for(sycl::range{count}, [data = view.data()](sycl::id<1> index) { data[index] *= 2; });
  }

  sycl::buffer<int> classic = pl::make_sycl_buffer(values.take_vector(), queue);
  queue.submit([&](sycl::handler& group) {
    const sycl::accessor data{classic, group};
    group.parallel_for(sycl::range{count}, [=](sycl::id<1> index) { data[index] += 1; });
  });

  const int last = classic.get_host_access()[count - 1];
  std::cout << "the last value is " << last << '\n';
  return last == (2 * count) - 1 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
