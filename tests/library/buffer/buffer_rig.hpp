#pragma once

#include <numeric>

#include "common/rig.hpp"

namespace plimsoll::test {

using Values = std::vector<std::uint32_t>;

inline Values counting(std::size_t count, std::uint32_t first = 0) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline Values on_host(const Buffer<std::uint32_t>& buffer) {
  const auto view = buffer.read_host();
  return {view.begin(), view.end()};
}

/// What the stream's device has.
inline Values on_device(const Buffer<std::uint32_t>& buffer, const Stream& stream, Part part = {}) {
  const auto view = buffer.read(stream, part);
  Values values(view.size());
  stream.copy(values.data(), view, view.block().bytes);
  stream.synchronize();
  return values;
}

/// Stands for a kernel, on any device.
inline void assign(const Stream& stream, const View<std::uint32_t>& view, std::uint32_t value) {
  stream.fill(view, &value, sizeof(value), view.size());
}

/// Collects advice in place of printing it.
class BufferRig : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    set_advice_handler([this](const Advice& advice) {
      const std::lock_guard lock{mutex_};
      advice_.push_back(advice);
    });
  }
  void TearDown() override {
    set_advice_handler({});
    Rig::TearDown();
  }

  Device open_spilling(std::size_t budget_bytes) {
    Device device = open(budget_bytes);
    device.set_spilling(true, {.notice = false});
    return device;
  }

  std::vector<Advice> advice_;

 private:
  std::mutex mutex_;
};

}  // namespace plimsoll::test
