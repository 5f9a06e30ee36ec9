#pragma once

// Plimsoll as an allocator for the harness. PLIMSOLL_DEVICE selects the device.

#include <plimsoll/plimsoll.hpp>

#include "harness.hpp"

namespace bench {

/// An empty heap under the setup's budget.
class Heap {
 public:
  explicit Heap(const Setup& setup) : device_{plimsoll::Device::open()} {
    device_.trim({.wait = true});
    device_.set_budget(setup.budget_bytes.value_or(device_.info().total_bytes));
    device_.reset_peaks();
  }

  [[nodiscard]] std::optional<std::size_t> peak_held_bytes() const {
    return device_.statistics().peak_held_bytes;
  }
  [[nodiscard]] std::uint64_t mapping_calls() const { return device_.statistics().mapping_calls; }

 protected:
  [[nodiscard]] void* allocate_on(std::size_t bytes, const plimsoll::Stream& stream,
                                  std::string_view label = {}) const {
    try {
      return device_.allocate(bytes, stream, {.label = label});
    } catch (const plimsoll::OutOfMemory&) {
      return nullptr;
    }
  }

  plimsoll::Device device_;
};

class OwnStreams : public Heap {
 public:
  explicit OwnStreams(const Setup& setup) : Heap{setup}, streams_(setup.stream_count) {
    std::ranges::generate(streams_, [&] { return device_.make_stream(); });
  }
  void* allocate(std::size_t bytes, std::size_t stream, std::string_view label = {}) {
    return allocate_on(bytes, streams_[stream], label);
  }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t stream) {
    device_.deallocate(pointer, streams_[stream]);
  }

 private:
  std::vector<plimsoll::Stream> streams_;
};

}  // namespace bench
