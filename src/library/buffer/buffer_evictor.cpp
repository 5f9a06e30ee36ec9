#include "library/buffer/buffer_evictor.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "library/buffer/buffer_core.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"
#include "support/os/machine.hpp"

namespace plimsoll::detail {
namespace {

std::size_t default_pinned_bytes() { return os::total_memory_bytes() / 4; }

/// Gives each replica of a queue once, in order, and takes no more of them from it than it must.
class Candidates {
 public:
  Candidates(SpillQueue& queue, bool wasteful_first) noexcept
      : queue_{queue}, wasteful_first_{wasteful_first} {}

  /// It is null after the last.
  const SpillQueue::Candidate* next() {
    for (;; ++index_) {
      if (index_ == batch_.size()) {
        if (batch_.size() < count_) return nullptr;
        count_ = (2 * count_) + 4;
        batch_ = queue_.first(count_, wasteful_first_);
        index_ = 0;
        if (batch_.empty()) return nullptr;
      }
      if (given_.insert(batch_[index_].replica).second) return &batch_[index_];
    }
  }

 private:
  SpillQueue& queue_;
  bool wasteful_first_;
  std::size_t count_ = 0;
  std::vector<SpillQueue::Candidate> batch_;
  std::size_t index_ = 0;
  std::unordered_set<const Replica*> given_;
};

}  // namespace

BufferEvictor& BufferEvictor::of(DeviceCore& device) {
  const std::lock_guard lock{process_mutex()};
  static auto& evictors = *new std::map<const BudgetAccount*, std::weak_ptr<BufferEvictor>>;
  std::weak_ptr<BufferEvictor>& known = evictors[&device.account()];
  auto evictor = known.lock();
  if (!evictor) {
    known = evictor = std::make_shared<BufferEvictor>(device.driver().info());
    device.account().add_reclaimer(evictor);
  }
  return *evictor;
}

BufferEvictor::BufferEvictor(const DeviceInfo& info)
    : Reclaimer{Kind::eviction},
      name_{info.name},
      frees_device_memory_{!info.shares_host_memory},
      is_on_{settings::spill().value_or(false)},
      most_pinned_bytes_{default_pinned_bytes()} {}

void BufferEvictor::set_spilling(bool is_on, const SpillOptions& options) {
  most_pinned_bytes_ = options.pinned_bytes.value_or(default_pinned_bytes());
  is_notice_due_ = options.notice;
  is_on_ = is_on;
}

SpillQueue::Totals BufferEvictor::update_queue() {
  const std::uint64_t now = now_;
  for (const auto& [buffer, replica] : queue_.outdated()) buffer->rank(*replica, now);
  return queue_.totals();
}

template <class Step>
bool BufferEvictor::try_step(Step step) {
  try {
    return step();
  } catch (const std::exception& error) {
    const std::lock_guard lock{mutex_};
    last_failure_ = error.what();
    return false;
  }
}

bool BufferEvictor::reclaim(const Shortage& /*shortage*/, std::size_t bytes) {
  if (!is_on_) return false;
  {
    const std::lock_guard lock{mutex_};
    last_failure_.clear();
  }
  const SpillQueue::Totals idle = update_queue();
  // Not even with the pages at their ends would they be enough, so they may as well stay.
  if (idle.page_bytes < bytes) return false;

  // Without page mapping, a buffer that keeps a much larger allocation from going back is spilled first,
  // once, so that buffers which fit the budget stop spilling. This applies only if that waste is why `bytes`
  // are lacking. Such a buffer comes back to an allocation of its own size, as after a spill the heap cuts up
  // no others.
  Candidates candidates{queue_, idle.wasted_bytes >= bytes};
  std::size_t freed_bytes = 0;
  std::size_t freed_count = 0;
  while (const SpillQueue::Candidate* next = freed_bytes < bytes ? candidates.next() : nullptr) {
    if (!try_step([&] { return next->buffer->spill(*next->replica); })) continue;
    freed_bytes += next->buffer->bytes();
    spilled_bytes_ += next->buffer->bytes();
    ++freed_count;
    ++spills_;
  }
  if (freed_bytes == 0) return false;
  if (is_notice_due_.exchange(false)) {
    warn(fmt::format("{} is full, so idle buffers are spilled to host memory. Its statistics count them",
                     name_));
  }
  // As much is likely to be wanted again. If it is written back now, the next upload need not wait.
  // The count keeps thousands of small buffers from being written for one large one.
  std::size_t ahead_bytes = 0;
  for (std::size_t count = 0; count < 8 * freed_count && ahead_bytes < freed_bytes; ++count) {
    const SpillQueue::Candidate* next = candidates.next();
    if (next == nullptr) break;
    attempt([&] { next->buffer->write_back(*next->replica); });
    ahead_bytes += next->buffer->bytes();
  }
  return true;
}

std::string BufferEvictor::advice() {
  if (is_on_) {
    const std::lock_guard lock{mutex_};
    return last_failure_.empty()
               ? "Spilling cannot make room: buffers stay while they are viewed, pinned or strict"
               : fmt::format("Spilling failed: {}", last_failure_);
  }
  const std::size_t bytes = frees_device_memory_ ? update_queue().bytes : 0;
  return bytes == 0
             ? ""
             : fmt::format("Idle buffers hold {}, which set_spilling would let go", format_size(bytes));
}

void BufferEvictor::add_statistics(Statistics& statistics) const {
  statistics.spills = spills_;
  statistics.spilled_bytes = spilled_bytes_;
}

}  // namespace plimsoll::detail
