#pragma once

#include <map>
#include <memory>

#include "library/driver/cuda/cuda_context.hpp"
#include "library/driver/cuda/cuda_devices.hpp"
#include "library/driver/cuda/cuda_gather.hpp"
#include "library/driver/cuda/cuda_mappings.hpp"
#include "library/driver/cuda/cuda_waits.hpp"
#include "library/driver/graphs.hpp"
#include "library/driver/ipc.hpp"
#include "library/driver/pages.hpp"
#include "library/driver/peers.hpp"

namespace plimsoll::detail {

/// A device of CUDA or HIP, in its primary context.
/// Graphs is the first base, so that the call that every allocation makes needs no adjustment of `this`.
class CudaDriver final : public Graphs, public Driver, public Pages, public Peers, public Ipc {
 public:
  CudaDriver(const CudaApi& api, const CudaDevice& device);

  // cuda_driver.cpp
  std::size_t free_bytes() override;
  bool is_gone() noexcept override { return context_->is_gone(); }
  void wait_for_all_work() override;
  PageHandle create_page(std::size_t bytes, PageKind kind) override;
  void release_page(PageHandle page, std::size_t bytes) noexcept override;
  void map(Range range, PageHandle page) override { mappings_->map(range, page); }
  void grant_access(Range range) override { mappings_->grant_access(range); }
  void unmap(Range range) noexcept override { mappings_->unmap(range); }

  // cuda_chunks.cpp
  IpcHandle export_chunk(const Chunk& chunk) override;
  IpcHandle export_pages(Range range) override;
  std::shared_ptr<void> import_chunk(const IpcHandle& handle, std::size_t bytes) override;
  ForeignMemory classify(Address address) override;
  std::shared_ptr<void> reach_host_pages(Range range) override;
  void prefetch(NativeStream stream, Range range, Affinity to) override;
  std::shared_ptr<void> allocate_staging(std::size_t bytes) override;

  // cuda_streams.cpp
  NativeStream create_stream() override;
  void destroy_stream(NativeStream stream) noexcept override;
  NativeStream adopt_stream(void* theirs) override;
  void release_stream(NativeStream stream) noexcept override;
  NativeStream default_stream() override;
  StreamKind kind_of(NativeStream stream) const noexcept override;
  std::uint64_t stream_id(NativeStream stream) override;
  void check_stream(NativeStream stream) override;
  std::shared_ptr<Fence> make_fence() override;
  bool is_idle(NativeStream stream) override;
  void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) override;
  void synchronize(NativeStream stream) override;
  void synchronize_device() override;
  std::shared_ptr<Fence> fence_device() override;
  void enqueue(NativeStream stream, std::function<void()> task) override;
  bool is_capturing(NativeStream stream) noexcept override;
  bool is_gone_or_capturing(NativeStream stream) noexcept override;
  std::optional<Capture> capture_of(NativeStream stream) override;
  void when_graph_ends(NativeStream stream, const std::function<void()>& ended) override;

  // cuda_copies.cpp
  void fill(NativeStream stream, Range range, std::uint8_t value) override;
  void copy(NativeStream stream, const Copy& copy) override;
  bool gather(NativeStream stream, std::span<const Copy> copies) override;
  bool connect(Driver& peer) override;
  bool share_pages_with(Driver& peer) override;
  void copy_with_peer(NativeStream stream, const Copy& rows, Driver& to, Driver& from) override;

 private:
  /// What all drivers on a context share. It lasts as long as the process: queued work and graphs may use
  /// it after the last driver has gone, and to give it back would wait for the device.
  struct ContextHelpers {
    explicit ContextHelpers(const std::shared_ptr<const CudaContext>& context)
        : gather{context}, waits{context}, context_wait{context} {}
    CudaGather gather;
    CudaWaits waits;
    CudaContextWait context_wait;
  };
  using HelperTable = std::map<std::pair<const CudaApi*, std::uint64_t>, ContextHelpers>;
  /// The process's mutex guards it.
  static HelperTable& all_helpers();
  static ContextHelpers& helpers_of(const std::shared_ptr<const CudaContext>& context);

  Address take_addresses(std::size_t bytes, std::size_t alignment) override;
  void return_addresses(Range range) noexcept override;
  void take_chunk(Chunk& chunk) override;
  void return_chunk(const Chunk& chunk) noexcept override;
  void take_managed_chunk(Chunk& chunk);
  [[nodiscard]] cu::Device location_of(Affinity affinity) const noexcept {
    return affinity == Affinity::host ? cu::host_device : device_.handle;
  }

  [[gnu::noinline]] bool is_capturing_in_context(NativeStream stream) noexcept;
  /// The id and graph of an active capture. The graph is null for any other stream.
  std::pair<std::uint64_t, cu::Handle> capture_info(NativeStream stream);

  bool is_pinned(Address address);
  /// Calls `copy_run(to, from, bytes)` for what one 2-D copy cannot do.
  template <class CopyRun>
  void copy_rows(NativeStream stream, const Copy& rows, CopyRun copy_run);
  /// Lets this device use all of `owner`'s memory, now and from now on.
  bool reach(CudaDriver& owner);
  [[nodiscard]] bool can_reach(const CudaDriver& owner) const;

  const CudaApi& api_;
  std::shared_ptr<const CudaContext> context_;
  CudaDevice device_;
  std::shared_ptr<CudaMappings> mappings_;
  ContextHelpers& helpers_;
  /// It has a bit for each device that `reach` has succeeded with. To share only the pages is less.
  std::atomic<std::uint64_t> reached_devices_{0};
};

}  // namespace plimsoll::detail
