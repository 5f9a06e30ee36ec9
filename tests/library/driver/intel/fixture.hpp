#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <functional>
#include <plimsoll/onemkl.hpp>
#include <thread>

namespace plimsoll::test {

/// The first SYCL device, which is a simulated card under `simulate-intel`.
class OnSycl : public testing::Test {
 protected:
  void SetUp() override {
    try {
      device_ = Device::open("sycl:0");
    } catch (const Error& error) {
      GTEST_SKIP() << "lacks its device: " << error.what();
    }
    stream_ = device_.make_stream();
  }

  void TearDown() override {
    if (device_) device_.set_budget(device_.info().total_bytes);
  }

  [[nodiscard]] std::size_t held_by(std::string_view label) const {
    for (const Holder& holder : device_.holders()) {
      if (holder.label == label) return holder.live_bytes;
    }
    return 0;
  }

  /// oneMKL frees some blocks a moment after the work that a program can wait for.
  [[nodiscard]] bool comes_to_hold(std::string_view label, std::size_t bytes) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
    while (held_by(label) != bytes && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    return held_by(label) == bytes;
  }

  [[nodiscard]] sycl::queue& queue() const { return *static_cast<sycl::queue*>(stream_.native()); }

  /// Runs `work` right after a barrier of the program's, and right before another, whose events are kept
  /// meanwhile. The runtime aborts at the last waits if it has released either event too often.
  void expect_kept_barriers_to_survive(const std::function<void()>& work) {
    const auto barrier = [&] {
      return queue().submit([](sycl::handler& group) { group.ext_oneapi_barrier(); });
    };
    Array<std::byte> block{device_, 256, stream_};
    const auto use_events = [&] { queue().memset(block.data(), 0, 4).wait(); };
    for (int round = 0; round < 20; ++round) {
      // What the runtime shares and releases depends on whether it has seen a barrier complete.
      const bool waits = round >= 10;
      use_events();
      sycl::event before = barrier();
      if (waits) before.wait();
      work();
      sycl::event after = barrier();
      if (waits) after.wait();
      stream_.synchronize();
      for (int turn = 0; turn < 4; ++turn) {
        device_.trim();
        use_events();
      }
      before.wait();
      after.wait();
    }
  }

  using Card = sycl::ext::oneapi::experimental::architecture;
  [[nodiscard]] bool is(Card card) const { return queue().get_device().ext_oneapi_architecture_is(card); }
  [[nodiscard]] bool is_arc() const { return is(Card::intel_gpu_acm_g10); }
  [[nodiscard]] bool is_max() const { return is(Card::intel_gpu_pvc); }

  Device device_;
  Stream stream_;
};

template <class Exception>
auto throws_with(const std::string& text) {
  return testing::ThrowsMessage<Exception>(testing::HasSubstr(text));
}

}  // namespace plimsoll::test
