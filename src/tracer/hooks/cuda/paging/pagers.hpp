#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "support/trace/paging_link.hpp"
#include "tracer/hooks/cuda/memory/run_heap.hpp"

/// The pagers of CUDA's devices, and the calls of them. All of it is thread-safe. Only `borrow` calls a pager
/// while the thread is in a heap or a pager.
namespace plimsoll::tracer::cuda::pagers {

using detail::Address;

struct Pager {
  detail::PagerLink* link = nullptr;
  cu::Device ordinal = 0;
  /// It is null for the pager of a heap that the program links.
  detail::RunHeap* heap = nullptr;
};

void add(const Pager& pager);
/// It waits for other threads' calls of that pager.
void remove(const detail::PagerLink& link);
/// It takes no lock.
[[nodiscard]] bool exist() noexcept;
/// Whether that heap has one on the device. Null stands for those that the program links.
[[nodiscard]] bool has_pager(cu::Device ordinal, const detail::RunHeap* heap) noexcept;

/// Returns a pager's record, with the pages that the device's other pagers last reported added to its own. It
/// takes no lock.
[[nodiscard]] detail::PagingRecord for_whole_device(cu::Device ordinal,
                                                    const detail::PagingRecord& record) noexcept;

/// Calls `visit` with each pager in the way that PagerLink asks for.
void for_each(const std::function<void(const Pager&)>& visit);

/// Keeps all calls away from a device's pagers, whose context may be about to end. Make it with no lock held.
class Pause {
 public:
  explicit Pause(std::optional<cu::Device> ordinal);
  /// The context has ended.
  void drop_pagers() noexcept;

  struct Slot;

 private:
  std::vector<std::pair<Slot*, std::unique_lock<std::shared_mutex>>> paused_;
};

struct PagedBlock {
  detail::Range range;
  cu::Device ordinal = 0;
};
std::optional<PagedBlock> block_around(Address address);

/// Pins the pagers' blocks in the range.
void pin(detail::Range range);

/// Has the device's pagers, but for that of `spared`, give up to `bytes` back, and returns how many they did.
std::size_t give_back(cu::Device ordinal, std::size_t bytes, bool may_evict,
                      const detail::RunHeap* spared = nullptr);
/// This is Gate::borrow. It alone calls pagers from within one, and so it waits for no lock.
std::size_t borrow(cu::Device ordinal, const detail::PagerLink& borrower, std::size_t bytes,
                   std::uint64_t submissions);

}  // namespace plimsoll::tracer::cuda::pagers
