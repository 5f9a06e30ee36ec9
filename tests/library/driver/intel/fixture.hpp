#pragma once

#include <gmock/gmock.h>

#include <chrono>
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
