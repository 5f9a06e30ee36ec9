#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <plimsoll/plimsoll.hpp>
#include <thread>

#include "common/simulated_gpu.hpp"
#include "library/driver/driver.hpp"
#include "support/base/range.hpp"

namespace plimsoll::test {

using testing::HasSubstr;

/// Runs a test on one kind of driver, which the parameter names. "cuda" is whichever libcuda the process
/// finds: the stand-in or the real one. So is "hip". After the test it checks the heaps' structure, that the
/// statistics add up and that a simulated device saw no violation.
class Rig : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// A heap that the test has to itself.
  Device open(std::optional<std::size_t> budget_bytes = std::nullopt, bool debug = false) {
    return open_on(driver_, budget_bytes, debug);
  }
  /// The same, on another driver.
  Device open_on(std::shared_ptr<detail::Driver> driver,
                 std::optional<std::size_t> budget_bytes = std::nullopt, bool debug = false);
  /// What the host memory of those heaps draws on.
  const Device& system();

  void write(const Stream& stream, void* pointer, std::size_t bytes, std::uint8_t value);
  /// Queues a read of one byte, which can be looked at once the stream has run.
  const std::uint8_t& read_later(const Stream& stream, const void* pointer);
  /// Waits for the stream, and samples both ends and every MiB.
  testing::AssertionResult holds(const Stream& stream, const void* pointer, std::size_t bytes,
                                 std::uint8_t value);

  std::shared_ptr<detail::Driver> driver_;
  /// Null on real hardware and on the host.
  SimulatedGpu* gpu_ = nullptr;
  /// What the misuse handler has received. A test takes out what it expects.
  std::vector<Error> misuses_;

 private:
  Device system_;
  std::vector<Device> devices_;
  std::shared_ptr<void> staging_;
  std::size_t staged_bytes_ = 0;
};

/// Holds a stream's later work back until it is opened or destroyed.
class Gate {
 public:
  explicit Gate(const Stream& stream) {
    stream.enqueue([opened = promise_->get_future().share()] { opened.wait(); });
  }
  /// First gives work that wrongly does not wait the time to run.
  void open() {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    promise_.reset();
  }

 private:
  std::optional<std::promise<void>> promise_{std::in_place};
};

std::size_t sum_of_parts(const Statistics& statistics);
void validate(const Device& device);
/// For what a driver does in the background.
bool eventually(const std::function<bool()>& condition);

/// The message of the request's OutOfMemory.
template <class Request>
std::string shortage_of(Request request) {
  try {
    (void)request();
  } catch (const OutOfMemory& error) {
    return error.what();
  }
  return "granted";
}

MATCHER_P(HasCode, code, "") { return arg.code() == code; }

inline auto throws_error(ErrorCode code, const std::string& text = "") {
  return testing::Throws<Error>(
      testing::AllOf(HasCode(code), testing::Property(&Error::what, HasSubstr(text))));
}

inline const std::vector<std::string> mapping_rigs{"manual", "manual_no_aliases", "host", "cuda",
                                                   "hip",    "sycl_mapped"};
inline const std::vector<std::string> pointer_rigs{
    "manual", "manual_no_aliases", "manual_plain",    "host", "host_plain", "cuda", "cuda_plain",
    "hip",    "hip_plain",         "opencl_pointers", "sycl"};
/// Every driver, with or without pointers.
inline const std::vector<std::string> all_rigs{"manual",     "manual_plain", "manual_buffers", "host", "cuda",
                                               "cuda_plain", "hip_plain",    "opencl",         "sycl"};
inline const std::vector<std::string> simulated_rigs{"manual", "manual_no_aliases", "manual_plain",
                                                     "cuda_stand_in"};

}  // namespace plimsoll::test

#define PLIMSOLL_RUN_ON(suite, ...)                                   \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::ValuesIn(__VA_ARGS__), \
                           [](const auto& rig) { return rig.param; })
