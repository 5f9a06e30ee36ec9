// Usage: run_self_recording SCENARIO [FILE]
// A program that links Plimsoll, and does to its process what launchers and daemons do.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <plimsoll/plimsoll.hpp>
#include <string>
#include <string_view>
#include <tuple>

namespace {

void allocate(const char* device_name, std::size_t bytes, const char* label, int count) {
  const auto device = plimsoll::Device::open(device_name);
  for (int round = 1; round < count; ++round)
    const plimsoll::Array<char> block{device, bytes, device.default_stream(), {.label = label}};
  std::ignore = device.allocate(bytes, device.default_stream(), {.label = label});
}

/// Every descriptor from `first` on that was open becomes `path`.
void reuse_descriptors(int first, const char* path) {
  const int file = open(path, O_RDWR);
  for (int number = first; number < 64; ++number) {
    std::array<char, 256> target{};
    const std::string link = "/proc/self/fd/" + std::to_string(number);
    const bool is_open = readlink(link.c_str(), target.data(), target.size() - 1) > 0;
    // The host device's memory is not what is tested here.
    if (is_open && !std::string_view{target.data()}.starts_with("/memfd:")) dup2(file, number);
  }
  std::ignore = chdir("/");
}

}  // namespace

int main(int count, char** words) {
  const std::string_view scenario = count > 1 ? words[1] : "";
  if (scenario == "before_exec") {
    allocate("host", 1000, "before", 3);
    execl(words[0], words[0], "after_exec", nullptr);
    return 1;
  }
  if (scenario == "after_exec") allocate("host", 2000, "after", 2);
  if (scenario == "reuse") {
    allocate("host", 1000, "before", 1);
    reuse_descriptors(3, words[2]);
    allocate("host", 1000, "after", 50'000);
  }
  if (scenario == "reuse_errors") {
    reuse_descriptors(STDERR_FILENO, words[2]);
    allocate("system", 1000, "outside the budget", 1);
  }
}
