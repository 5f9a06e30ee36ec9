#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/headeronly/version.h>

namespace plimsoll::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;

/// The part of PyTorch's interface that has no meaning on Plimsoll's heap. A request to switch such a thing
/// off succeeds, and one to use it says what to do instead.
class Refusals : public caching::CUDAAllocator {
 public:
  bool isEnabled() const override { return true; }
  void enable(bool is_caching) override {
    if (!is_caching) refuse("switching the cache off", "To find overruns, set PLIMSOLL_DEBUG=1");
  }

  bool isHistoryEnabled() override { return false; }

  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker /*tracker*/) override {
    refuse("trackers of segments, such as NCCL's registration of buffers",
           "Unset TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK, and register no MemPool");
  }

  void setNoSplit(c10::DeviceIndex /*device*/, c10::MempoolId_t /*id*/) override {
    refuse("MemPool(no_split=True)", "Leave the option out");
  }

  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(c10::DeviceIndex /*device*/) override {
    return {};
  }

#if TORCH_VERSION_MINOR >= 11
  void recordHistory(bool enabled, caching::CreateContextFn /*context_recorder*/, std::size_t /*max_entries*/,
                     caching::RecordContext /*when*/, bool /*clear*/,
                     const std::vector<std::string>& /*skip_actions*/) override {
    if (enabled) refuse_history();
  }
  void setUseOnOOM(c10::DeviceIndex /*device*/, c10::MempoolId_t /*id*/, bool use_on_oom) override {
    if (use_on_oom) refuse_use_on_oom();
  }
#else
  void recordHistory(bool enabled, caching::CreateContextFn /*context_recorder*/, std::size_t /*max_entries*/,
                     caching::RecordContext /*when*/, bool /*clear*/) override {
    if (enabled) refuse_history();
  }
  void setUseOnOOM(c10::DeviceIndex /*device*/, c10::MempoolId_t /*id*/) override { refuse_use_on_oom(); }
#endif

#if TORCH_VERSION_MINOR >= 12
  /// Only PyTorch's own allocator rejects a request before it tries.
  void attachOomRejectionObserver(caching::OomRejectionObserver /*observer*/) override {}
#endif

 protected:
  [[noreturn]] static void refuse(const char* what, const char* advice) {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "Plimsoll's allocator does not support ", what, ". ", advice,
                                ", or do not call plimsoll.torch.install() in this process");
  }

 private:
  [[noreturn]] static void refuse_history() {
    refuse("PyTorch's memory history",
           "Set PLIMSOLL_TRACE=FILE and read the file with `plimsoll report`, or use torch.profiler with "
           "profile_memory=True");
  }
  [[noreturn]] static void refuse_use_on_oom() { refuse("MemPool(use_on_oom=True)", "Leave the option out"); }
};

}  // namespace plimsoll::pytorch
