#include <plimsoll/plimsoll.h>

#include <cstdio>
#include <plimsoll/plimsoll.hpp>
#include <plimsoll/pmr.hpp>

int main() try {
  plimsoll::DeviceOptions options;
  options.budget = plimsoll::parse_size("4 MiB");
  const plimsoll::Device device = plimsoll::Device::open("host", options);
  const plimsoll::Array<double> fits{device, 1000, device.make_stream()};
  try {
    const plimsoll::Array<double> too_large{device, 1'000'000, device.make_stream()};
    return 1;
  } catch (const plimsoll::OutOfMemory& error) {
    return error.shortage().requested_bytes == 8'000'000 && plimsoll_free(nullptr) == PLIMSOLL_SUCCESS ? 0
                                                                                                       : 1;
  }
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
