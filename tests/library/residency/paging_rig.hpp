#pragma once

#include <shared_mutex>

#include "common/manual_driver.hpp"
#include "common/rig.hpp"
#include "library/device/access.hpp"
#include "support/trace/paging_link.hpp"

namespace plimsoll::test {

/// Stands for the tracer's gate. The test says what it submits.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is final.
class ManualGate final : public detail::Gate {
 public:
  void add_pager(const char* /*device*/, detail::PagerLink& added) noexcept override { pager = &added; }
  void remove_pager(detail::PagerLink& /*removed*/) noexcept override { pager = nullptr; }
  bool close(std::chrono::nanoseconds /*patience*/) noexcept override {
    if (refuses) return false;
    submissions.lock();
    driver->synchronize_device();
    ++closings;
    return true;
  }
  void open() noexcept override { submissions.unlock(); }
  std::size_t room_bytes(const char* /*device*/) noexcept override { return room(); }
  std::size_t borrow(const char* /*device*/, const detail::PagerLink& /*borrower*/, std::size_t bytes,
                     std::uint64_t idle_count) noexcept override {
    return lender != nullptr ? lender->lend(bytes, idle_count) : 0;
  }
  std::size_t host_room_bytes() noexcept override { return SIZE_MAX; }
  void trim_others(const char* /*device*/) noexcept override {}
  void record(const char* /*device*/, const detail::PagingRecord& record) noexcept override {
    loaded_bytes += record.loaded_bytes;
    evicted_bytes += record.evicted_bytes;
    evictions += record.evicted_bytes != 0 ? 1 : 0;
    last_record = record;
  }

  detail::Driver* driver = nullptr;
  std::atomic<detail::PagerLink*> pager{nullptr};
  detail::PagerLink* lender = nullptr;
  std::function<std::size_t()> room = [] { return SIZE_MAX; };
  std::shared_mutex submissions;
  std::atomic<bool> refuses{false};
  std::size_t closings = 0;
  std::size_t evictions = 0;
  std::size_t loaded_bytes = 0;
  std::size_t evicted_bytes = 0;
  detail::PagingRecord last_record;
};

/// A device that pages. Its simulated GPU fails the test if a page is switched under queued work.
class PagingRig : public Rig {
 protected:
  struct Data {
    char* pointer = nullptr;
    std::size_t bytes = 0;
    std::uint8_t value = 0;
  };

  void SetUp() override {
    Rig::SetUp();
    if (IsSkipped() || GetParam() != "manual") return;
    const auto manual = std::make_shared<ManualDriver>(
        Ability::aliases_pages,
        [](DeviceInfo& /*info*/, detail::Capabilities& can) { can.host_pages = true; });
    gpu_ = &manual->gpu();
    driver_ = manual;
  }

  void TearDown() override {
    if (device_) validate(device_);
    stream_ = {};
    device_ = {};
    Rig::TearDown();
  }

  void open_paged(std::size_t budget_bytes, std::size_t host_limit_bytes = 1_GiB) {
    gate_.driver = driver_.get();
    device_ = detail::Access::device(detail::DeviceCore::create(
        driver_, {.budget_bytes = budget_bytes, .host_limit_bytes = host_limit_bytes, .gate = &gate_}));
    stream_ = device_.make_stream();
  }

  Data make(std::size_t bytes, std::uint8_t value) {
    const Data data{static_cast<char*>(device_.allocate(bytes, stream_, {.overflow = true})), bytes, value};
    write(stream_, data.pointer, bytes, value);
    return data;
  }
  void drop(const Data& data) { device_.deallocate(data.pointer, stream_); }
  testing::AssertionResult is_whole(const Data& data) {
    return holds(stream_, data.pointer, data.bytes, data.value);
  }

  /// Shows the pager a launch. If that is timed, it takes `duration`.
  void launch(std::uint64_t kernel, const std::vector<Data>& operands,
              std::chrono::nanoseconds duration = {}) {
    std::vector<Address> words{kernel};
    for (const Data& data : operands) words.push_back(detail::address_of(data.pointer));
    detail::PagerLink& pager = *gate_.pager;
    if (pager.before_submission({kernel, words}) && duration.count() != 0)
      pager.note_duration(kernel, duration);
    for (const Data& data : operands) read_later(stream_, data.pointer + data.bytes - 1);
  }

  std::size_t on_host_bytes() const { return device_.statistics().overflow_bytes; }
  /// Returns the bytes that have crossed the link since the last call.
  std::size_t take_moved_bytes() {
    return std::exchange(gate_.loaded_bytes, 0) + std::exchange(gate_.evicted_bytes, 0);
  }

  ManualGate gate_;
  Device device_;
  Stream stream_;
};

}  // namespace plimsoll::test
