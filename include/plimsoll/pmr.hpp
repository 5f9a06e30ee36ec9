#pragma once

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <plimsoll/device.hpp>
#include <string>
#include <utility>

namespace plimsoll {

/// A thread-safe std::pmr resource on a kind of memory that the host can reach. Memory is ready for the
/// host on return. Blocks are multiples of 256 bytes: for many tiny nodes, put a pool resource on top.
/// On CUDA and HIP, whose own frees wait for the device, freed memory is reused only after all work that was
/// queued before the free. Elsewhere that work must have finished, as the vendors' frees demand too.
class PmrResource final : public std::pmr::memory_resource {
 public:
  explicit PmrResource(Device device, std::string label = {}, MemoryKind kind = MemoryKind::device)
      : device_{std::move(device)}, label_{std::move(label)}, kind_{kind} {
    if (!device_.info().host_accessible && kind != MemoryKind::pinned && kind != MemoryKind::managed) {
      throw Error{ErrorCode::unsupported, "std::pmr needs memory that the host can reach, and that of " +
                                              device_.info().name +
                                              " is not: ask for pinned or managed memory"};
    }
    stream_ = device_.make_stream();
    const std::string family = device_.info().name.substr(0, device_.info().name.find(':'));
    frees_after_all_ = family == "cuda" || family == "hip";
  }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    AllocateOptions options;
    options.alignment = alignment;
    options.label = label_;
    options.kind = kind_;
    options.avoid_stream_waits = true;  // The stream then never has work, so its memory is always ready.
    // The standard forbids null, even for zero bytes.
    return device_.allocate(std::max<std::size_t>(bytes, 1), stream_, options);
  }

  void do_deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    if (frees_after_all_) {
      device_.deallocate_after_all(pointer);
    } else {
      device_.deallocate(pointer, stream_);
    }
  }

  [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* ours = dynamic_cast<const PmrResource*>(&other);
    return ours != nullptr && ours->device_ == device_;
  }

  Device device_;
  std::string label_;
  MemoryKind kind_;
  Stream stream_;
  bool frees_after_all_ = false;
};

}  // namespace plimsoll
