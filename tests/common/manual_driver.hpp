#pragma once

#include <atomic>

#include "common/simulated_gpu.hpp"
#include "library/driver/pages.hpp"

namespace plimsoll::test {

enum class Ability : std::uint8_t { aliases_pages, maps_pages, plain_allocations, buffers_only };

/// A driver on a SimulatedGpu. Like CUDA, it gives a destroyed stream's handle to the next new one.
class ManualDriver final : public detail::Driver, public detail::Pages {
 public:
  /// `adjust` turns it into another sort of device.
  explicit ManualDriver(Ability ability,
                        const std::function<void(DeviceInfo&, detail::Capabilities&)>& adjust = {});

  /// Stands for an event at the stream's present end.
  std::shared_ptr<detail::Fence> make_event(detail::NativeStream stream);
  /// Its streams pass for out-of-order queues from now on, though they still run in order.
  void pose_as_unordered() noexcept { is_unordered_ = true; }
  /// As on HIP, for a stream that the caller made.
  void hide_id_of(detail::NativeStream stream) noexcept { nameless_ = stream; }

  SimulatedGpu& gpu() noexcept { return gpu_; }
  /// Queues an access that is checked like any other but moves no data.
  void touch(detail::NativeStream stream, Range range, bool writes);

  std::size_t free_bytes() override { return gpu_.free_bytes(); }
  Address take_addresses(std::size_t bytes, std::size_t alignment) override;
  void return_addresses(Range range) noexcept override { gpu_.unreserve(range); }
  detail::PageHandle create_page(std::size_t bytes, detail::PageKind kind) override;
  void release_page(detail::PageHandle page, std::size_t /*bytes*/) noexcept override {
    gpu_.release_page(page);
  }
  void map(Range range, detail::PageHandle page) override;
  void grant_access(Range range) override;
  void unmap(Range range) noexcept override { gpu_.unmap(range); }
  void take_chunk(detail::Chunk& chunk) override;
  void return_chunk(const detail::Chunk& chunk) noexcept override;

  detail::NativeStream create_stream() override;
  void destroy_stream(detail::NativeStream stream) noexcept override;
  detail::NativeStream default_stream() override { return default_stream_; }
  detail::StreamKind kind_of(detail::NativeStream stream) const noexcept override;
  std::uint64_t stream_id(detail::NativeStream stream) override {
    return stream != nameless_ ? SimulatedGpu::id_of(*find(stream)) : 0;
  }
  void check_stream(detail::NativeStream stream) override { find(stream); }
  std::shared_ptr<detail::Fence> make_fence() override;
  std::shared_ptr<detail::Fence> wrap_event(void* event) override {
    return static_cast<detail::Fence*>(event) == event_.get() ? event_ : nullptr;
  }
  void order_after(detail::NativeStream stream, const std::shared_ptr<const detail::Fence>& fence) override;
  void synchronize(detail::NativeStream stream) override { gpu_.run_to(gpu_.end_of(find(stream))); }
  void synchronize_device() override { gpu_.run_all(); }
  void pause(std::chrono::microseconds /*duration*/) override { gpu_.advance(pauses_++, 1); }
  void enqueue(detail::NativeStream stream, std::function<void()> task) override;
  void fill(detail::NativeStream stream, Range range, std::uint8_t value) override;
  void copy(detail::NativeStream stream, const detail::Copy& copy) override;

 private:
  class ManualFence;
  using Description = std::pair<DeviceInfo, detail::Capabilities>;

  explicit ManualDriver(Description description);

  std::shared_ptr<SimulatedGpu::Stream> find(detail::NativeStream stream);

  SimulatedGpu gpu_;
  std::shared_ptr<detail::Fence> event_;
  bool is_unordered_ = false;
  detail::NativeStream nameless_ = nullptr;
  std::atomic<std::size_t> pauses_{0};
  std::mutex mutex_;
  /// A handle is an index plus one.
  std::vector<std::shared_ptr<SimulatedGpu::Stream>> streams_;
  detail::NativeStream default_stream_ = create_stream();
};

}  // namespace plimsoll::test
