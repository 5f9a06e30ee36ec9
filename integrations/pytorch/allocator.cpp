// PyTorch's allocator interface, which passes each call on to its device. plimsoll.torch compiles this folder
// against the installed PyTorch, as the interface changes with each release.

#include <c10/cuda/CUDAGuard.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <plimsoll/size.hpp>

#include "entry_points.hpp"
#include "gpu.hpp"

namespace plimsoll::pytorch {
namespace {

using c10::DeviceIndex;
using c10::MempoolId_t;

/// PyTorch's own allocator registers with a priority that differs between releases.
constexpr std::uint8_t top_priority = 255;

/// What the allocator keeps for each thread. It is one variable, because finding it costs a call.
struct ThreadState {
  /// The deleter is given only a pointer, which is most often of the device that the thread last asked.
  Gpu* last_gpu = nullptr;
  const char* label = nullptr;
};
constinit thread_local ThreadState this_thread;

void free_block(void* pointer) noexcept;

class Allocator final : public History {
 public:
  /// Never destroyed: tensors are freed until the process ends.
  static Allocator& instance() {
    static auto* const allocator = new Allocator;
    return *allocator;
  }

  void install(bool overflow, bool is_asked) {
    CUDAAllocator* const previous = caching::get();
    if (previous != this) {
      if (has_allocated(*previous)) {
        throw Error{ErrorCode::unsupported,
                    "PyTorch has already started CUDA with its own allocator, and keeps it. Call "
                    "plimsoll.torch.install() straight after the imports, before any use of the GPU"};
      }
      previous_ = previous;
      is_initialized_ = previous->initialized();
      pthread_atfork(nullptr, nullptr, [] { instance().for_each_gpu([](Gpu& gpu) { gpu.note_fork(); }); });
      caching::allocator.store(this);
      c10::SetAllocator(c10::kCUDA, this, top_priority);
    }
    overflow_ = overflow;
    is_asked_ = is_asked;
  }

  void use_budget(Budget budget) {
    const std::lock_guard lock{mutex_};
    for_each_gpu([&](Gpu& gpu) { Device::open(gpu.device().info().name, {.budget = budget}); });
    budget_ = budget;
  }

  std::string name() override { return "plimsoll"; }
  void init(int /*device_count*/) override { is_initialized_ = true; }
  bool initialized() override { return is_initialized_; }

  c10::DataPtr allocate(std::size_t bytes) override {
    const DeviceIndex index = c10::cuda::current_device();
    void* pointer =
        bytes != 0 ? allocate_on(index, c10::cuda::getCurrentCUDAStream(index).stream(), bytes) : nullptr;
    return {pointer, pointer, &free_block, {c10::kCUDA, index}};
  }
  void* raw_alloc(std::size_t bytes) override { return allocate(bytes).release_context(); }
  void* raw_alloc_with_stream(std::size_t bytes, cudaStream_t stream) override {
    return bytes != 0 ? allocate_on(c10::cuda::current_device(), stream, bytes) : nullptr;
  }

  c10::DeleterFnPtr raw_deleter() const override { return &free_block; }
  void raw_delete(void* pointer) override {
    if (pointer == nullptr) return;
    if (const auto* tracer = c10::impl::GPUTrace::get_trace()) [[unlikely]] {
      (*tracer)->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(pointer));
    }
    Gpu* const last_gpu = this_thread.last_gpu;
    bool is_freed = last_gpu != nullptr && last_gpu->deallocate(pointer);
    if (!is_freed) for_each_gpu([&](Gpu& gpu) { is_freed = is_freed || gpu.deallocate(pointer); });
    TORCH_CHECK(is_freed, "The pointer ", pointer, " is not a live block of PyTorch's");
    if (!is_caching_) [[unlikely]]
      emptyCache({});
  }

  bool isEnabled() const override { return is_caching_; }
  void enable(bool is_caching) override { is_caching_ = is_caching; }

  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& data, CUDAStream stream) override {
    if (data.get() == nullptr || data.get_deleter() != &free_block) return;
    const Stream handle = gpu(stream.device_index()).device().raw_stream(stream.stream());
    gpu(data.device().index()).record_stream(data.get(), stream, handle);
  }

  void* getBaseAllocation(void* pointer, std::size_t* bytes) override {
    if (const auto segment = own_segment_around(pointer)) {
      if (bytes != nullptr) *bytes = segment->second;
      return segment->first;
    }
    const auto found = find_pointer(pointer);
    TORCH_CHECK(found, "The pointer ", pointer, " is not in Plimsoll's memory");
    if (bytes != nullptr) *bytes = found->block.bytes;
    return found->block.pointer;
  }

  void emptyCache(MempoolId_t pool) override {
    for_each_gpu(std::mem_fn(pool == MempoolId_t{} ? &Gpu::empty_cache : &Gpu::empty_released_pools));
  }

  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex /*index*/) override {
    return {};
  }

  double getMemoryFraction(DeviceIndex index) override {
    if (!is_asked_) return gpu(index).tensor_fraction();
    const Device& device = gpu(index).device();
    return static_cast<double>(device.budget_bytes()) / static_cast<double>(device.info().total_bytes);
  }
  void setMemoryFraction(double fraction, DeviceIndex index) override {
    TORCH_CHECK(fraction >= 0 && fraction <= 1, "The fraction ", fraction, " is not from 0 to 1");
    try {
      is_asked_ ? gpu(index).set_fraction(fraction) : gpu(index).limit_tensors(fraction);
    } catch (const OutOfMemory& error) {
      raise(error);
    }
  }

  // Not every release declares it, so it cannot be marked as an override.
  // NOLINTNEXTLINE(modernize-use-override, clang-diagnostic-inconsistent-missing-override)
  std::pair<std::size_t, std::size_t> getMemoryInfo(DeviceIndex index) {
    const c10::cuda::CUDAGuard guard{index};
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    return is_asked_ ? gpu(index).within_budget(free_bytes, total_bytes) : std::pair{free_bytes, total_bytes};
  }

  void cacheInfo(DeviceIndex index, std::size_t* largest_bytes) override {
    *largest_bytes = gpu(index).room_bytes();
  }

  // A look at the figures creates no context on a device that PyTorch has not used.
  caching::DeviceStats getDeviceStats(DeviceIndex index) override {
    Gpu* used = slot(index);
    caching::DeviceStats stats = used != nullptr ? used->statistics() : caching::DeviceStats{};
    if (!is_asked_) {
      // Some tensors may be on the host, and a program takes the difference of these for free memory.
      auto& reserved = stats.reserved_bytes[0];
      reserved.current = std::max(reserved.current, stats.allocated_bytes[0].current);
      reserved.peak = std::max(reserved.peak, stats.allocated_bytes[0].peak);
    }
    return stats;
  }
  void resetAccumulatedStats(DeviceIndex index) override {
    if (Gpu* used = slot(index)) used->reset_accumulated();
  }
  void resetPeakStats(DeviceIndex index) override {
    if (Gpu* used = slot(index)) used->reset_peaks();
  }
#if TORCH_VERSION_MINOR >= 11
  caching::SnapshotInfo snapshot(MempoolId_t pool, bool include_traces) override {
#else
  caching::SnapshotInfo snapshot(MempoolId_t pool) override {
    const bool include_traces = true;
#endif
    caching::SnapshotInfo snapshot{};
    for_each_gpu([&](Gpu& gpu) { gpu.add_segments(pool, snapshot.segments); });
    std::ranges::sort(snapshot.segments, {}, &caching::SegmentInfo::address);
    snapshot.device_traces.resize(static_cast<std::size_t>(c10::cuda::device_count()));
    if (include_traces) add_traces(snapshot);
    return snapshot;
  }
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    const std::lock_guard lock{mutex_};
    observers_.push_back(std::move(observer));
  }
#if TORCH_VERSION_MINOR >= 12
  /// Only PyTorch's own allocator rejects a request before it tries.
  void attachOomRejectionObserver(caching::OomRejectionObserver /*observer*/) override {}
#endif

#if TORCH_VERSION_MINOR >= 11
  void createOrIncrefPool(DeviceIndex index, MempoolId_t pool, PrivatePool::Source source) override {
    gpu(index).keep_pool(pool, std::move(source));
  }
  void setUseOnOOM(DeviceIndex index, MempoolId_t pool, bool is_used) override {
    gpu(index).set_pool_option(pool, &PrivatePool::serves_shortages, is_used);
  }
#else
  void createOrIncrefPool(DeviceIndex index, MempoolId_t pool, CUDAAllocator* source) override {
    gpu(index).keep_pool(pool, {PrivatePool::Source{}, source});  // The program owns it.
  }
  void setUseOnOOM(DeviceIndex index, MempoolId_t pool) override {
    gpu(index).set_pool_option(pool, &PrivatePool::serves_shortages, true);
  }
#endif
  void setNoSplit(DeviceIndex index, MempoolId_t pool) override {
    gpu(index).set_pool_option(pool, &PrivatePool::keeps_segments_whole, true);
  }
  void releasePool(DeviceIndex index, MempoolId_t pool) override { gpu(index).release_pool(pool); }
  int getPoolUseCount(DeviceIndex index, MempoolId_t pool) override {
    return gpu(index).pool_use_count(pool);
  }
  void beginAllocateToPool(DeviceIndex index, MempoolId_t pool, Gpu::Filter filter) override {
    gpu(index).begin_recording(pool, std::move(filter));
  }
  void endAllocateToPool(DeviceIndex index, MempoolId_t pool) override { gpu(index).end_recording(pool); }
  bool checkPoolLiveAllocations(DeviceIndex index, MempoolId_t pool,
                                const std::unordered_set<void*>& expected) override {
    return gpu(index).live_blocks_of(pool) == expected;
  }
  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex index, MempoolId_t pool) override {
    return gpu(index).checkpoint(pool);
  }
  caching::CheckpointDelta setCheckpointPoolState(DeviceIndex index,
                                                  std::shared_ptr<caching::AllocatorState> state) override {
    return gpu(index).restore(*state, &free_block);
  }

  /// plimsoll/_torch_sharing.py opens the handle, also in a process that keeps PyTorch's own allocator.
  caching::ShareableHandle shareIpcHandle(void* pointer) override {
    // A run makes CUDA's handles work on the heap, and an unchanged program may open this one by itself.
    if (!is_asked_ || own_segment_around(pointer)) return share_as_pytorch_does(pointer);
    const auto found = find_pointer(pointer);
    TORCH_CHECK(found, "The pointer ", pointer, " is not in Plimsoll's memory");
    const ExportedBlock exported = found->device.export_block(pointer);
    return {0, "plimsoll" + std::string{exported.bytes.begin(), exported.bytes.end()}};
  }

  /// The handles of PyTorch's own allocator come here, and only that knows their format.
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    std::unique_lock lock{mutex_};
    if (!previous_->initialized()) previous_->init(c10::cuda::device_count());
    lock.unlock();
    return previous_->getIpcDevPtr(std::move(handle));
  }

  void enablePeerAccess(DeviceIndex index, DeviceIndex peer) override {
    TORCH_CHECK(gpu(index).device().enable_peer_access(gpu(peer).device()), "cuda:", +index,
                " cannot reach the memory of cuda:", +peer);
  }
  cudaError_t memcpyAsync(void* to, int to_index, const void* from, int from_index, std::size_t bytes,
                          cudaStream_t stream, bool are_peers) override {
    // Between strangers, only the peer call can copy mapped pages. It takes no host memory.
    if (to_index == from_index || are_peers || has_overflowed(to) || has_overflowed(from))
      return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    return cudaMemcpyPeerAsync(to, to_index, from, from_index, bytes, stream);
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    C10_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, c10::cuda::getCurrentCUDAStream()));
  }

 private:
  /// Some calls, such as those for pinned memory, start PyTorch's own allocator without using it.
  static bool has_allocated(CUDAAllocator& allocator) {
    return allocator.initialized() &&
           (allocator.name() != "native" || !allocator.snapshot().segments.empty());
  }

  std::atomic<Gpu*>& slot(DeviceIndex index) {
    TORCH_CHECK(index >= 0 && index < c10::cuda::device_count(), "There is no device cuda:", +index);
    return gpus_.at(static_cast<unsigned char>(index));
  }

  Gpu& gpu(DeviceIndex index) {
    std::atomic<Gpu*>& known = slot(index);
    if (known == nullptr) [[unlikely]] {
      const std::lock_guard lock{mutex_};
      if (known == nullptr) known = new Gpu{index, open("cuda:" + std::to_string(index)), *this};
    }
    return *known;
  }

  /// The program may have chosen another budget by now. To insist would fail every tensor.
  [[nodiscard]] Device open(const std::string& name) const {
    try {
      return Device::open(name, {.budget = budget_});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::budget_conflict) throw;
    }
    Device device = Device::open(name);
    std::fprintf(stderr,
                 "plimsoll: %s is already in use, so it keeps its budget of %s in place of the one given to "
                 "install(). Device.set_budget changes it\n",
                 name.c_str(), format_size(device.budget_bytes()).c_str());
    return device;
  }

  template <class Visit>
  void for_each_gpu(Visit visit) {
    for (Gpu* gpu : gpus_) {
      if (gpu != nullptr) visit(*gpu);
    }
  }

  caching::ShareableHandle share_as_pytorch_does(void* pointer) {
    // These are a version of the format that every release reads, and the mark of memory from cudaMalloc.
    std::string bytes{'\1', 'c'};
    void* const start = getBaseAllocation(pointer, nullptr);
    cudaIpcMemHandle_t handle{};
    C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, start));
    bytes.append(handle.reserved, sizeof handle.reserved);
    return {static_cast<std::byte*>(pointer) - static_cast<std::byte*>(start), std::move(bytes)};
  }

  std::optional<std::pair<std::byte*, std::size_t>> own_segment_around(void* pointer) {
    std::optional<std::pair<std::byte*, std::size_t>> segment;
    for_each_gpu([&](Gpu& gpu) { segment = segment ? segment : gpu.own_segment_around(pointer); });
    return segment;
  }

  void* allocate_on(DeviceIndex index, cudaStream_t stream, std::size_t bytes, bool may_collect = true) {
    ThreadState& thread = this_thread;
    thread.last_gpu = &gpu(index);
    try {
      void* pointer = thread.last_gpu->allocate(bytes, stream, overflow_, thread.label);
      if (const auto* tracer = c10::impl::GPUTrace::get_trace()) [[unlikely]] {
        (*tracer)->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(pointer));
      }
      return pointer;
    } catch (const OutOfMemory& error) {
      if (!may_collect || !(collect() || gpu(index).return_own_segments())) {
        gpu(index).note_refusal(bytes, stream);
        tell_observers(index, error.shortage());
        raise(error);
      }
    }
    return allocate_on(index, stream, bytes, false);
  }

  /// Frees the tensors that were sent to other processes, and that those have dropped. True if there were
  /// any.
  static bool collect() {
    bool has_freed = false;
    for (const std::string& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys())
      has_freed = c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute() || has_freed;
    return has_freed;
  }

  void tell_observers(DeviceIndex index, const Shortage& shortage) {
    std::unique_lock lock{mutex_};
    const auto observers = observers_;
    lock.unlock();
    for (const auto& observer : observers)
      observer(index, shortage.requested_bytes, shortage.budget_bytes, gpu(index).room_bytes());
  }

  /// Libraries that retry with a smaller batch look for the first sentence.
  [[noreturn]] static void raise(const OutOfMemory& error) {
    TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. Plimsoll is ", error.what());
  }

  static bool has_overflowed(const void* pointer) {
    const auto found = find_pointer(pointer);
    return found && found->has_overflowed;
  }

  CUDAAllocator* previous_ = nullptr;
  std::atomic<bool> is_initialized_{false};
  std::atomic<bool> overflow_{false};
  /// The program itself has installed the allocator.
  std::atomic<bool> is_asked_{true};
  std::atomic<bool> is_caching_{true};
  std::array<std::atomic<Gpu*>, C10_COMPILE_TIME_MAX_GPUS> gpus_{};

  std::mutex mutex_;
  std::optional<Budget> budget_;
  std::vector<caching::OutOfMemoryObserver> observers_;
};

/// Destructors call it, so a failure can only be told. The block is then never reused.
void free_block(void* pointer) noexcept {
  try {
    Allocator::instance().raw_delete(pointer);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "plimsoll: cannot free a block of PyTorch's: %s\n", error.what());
  }
}

thread_local std::string last_message;

template <class Call>
int status_of(Call call) noexcept {
  try {
    call();
    return 0;
  } catch (const std::exception& thrown) {
    last_message = thrown.what();
    const auto* error = dynamic_cast<const Error*>(&thrown);
    return static_cast<int>(error != nullptr ? error->code() : ErrorCode::driver_failure);
  }
}

}  // namespace
}  // namespace plimsoll::pytorch

int plimsoll_torch_install(bool overflow) noexcept {
  using namespace plimsoll::pytorch;
  return status_of([&] { Allocator::instance().install(overflow, true); });
}

int plimsoll_torch_install_for_run(bool overflow) noexcept {
  using namespace plimsoll::pytorch;
  return status_of([&] { Allocator::instance().install(overflow, false); });
}

int plimsoll_torch_use_budget(const char* budget) noexcept {
  using namespace plimsoll::pytorch;
  return status_of([&] { Allocator::instance().use_budget(plimsoll::Budget::parse(budget)); });
}

void plimsoll_torch_use_label(const char* label) noexcept { plimsoll::pytorch::this_thread.label = label; }

int plimsoll_torch_memory_info(int device, std::size_t* free_bytes, std::size_t* total_bytes) noexcept {
  using namespace plimsoll::pytorch;
  return status_of([&] {
    std::tie(*free_bytes, *total_bytes) =
        Allocator::instance().getMemoryInfo(static_cast<DeviceIndex>(device));
  });
}

const char* plimsoll_torch_message() noexcept { return plimsoll::pytorch::last_message.c_str(); }
