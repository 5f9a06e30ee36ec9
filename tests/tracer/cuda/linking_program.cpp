// A program that links Plimsoll, whose driver keeps events and streams of its own.

#include <plimsoll/plimsoll.hpp>

int main() {
  plimsoll::Device gpu = plimsoll::Device::open("cuda:0");
  plimsoll::Stream stream = gpu.make_stream();
  plimsoll::Buffer values{std::vector<int>(1000, 7)};
  std::ignore = values.read_write(stream);
  return values.read_host().data()[999] == 7 ? 0 : 1;
}
