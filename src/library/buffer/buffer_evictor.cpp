#include "library/buffer/buffer_evictor.hpp"

#include <algorithm>
#include <map>

#include "library/buffer/buffer_core.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"
#include "support/os/machine.hpp"
#include "support/os/pages.hpp"

namespace plimsoll::detail {
namespace {

std::size_t default_pinned_bytes() { return os::total_memory_bytes() / 4; }

}  // namespace

struct BufferEvictor::Candidate {
  std::shared_ptr<BufferCore> buffer;
  Replica* replica = nullptr;
  BufferCore::EvictionState state;

  /// Spilling a buffer whose host copy is up to date costs one move, to bring it back. Any other costs two.
  [[nodiscard]] auto eviction_order() const {
    return std::tuple{-std::int64_t{state.priority}, !state.is_busy_elsewhere,
                      (state.time_to_next_use + 1) * (state.is_clean ? 2 : 1)};
  }
};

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

void BufferEvictor::add(std::weak_ptr<BufferCore> buffer, Replica& replica) {
  const std::lock_guard lock{mutex_};
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.first.expired(); });
    sweep_at_ = (2 * entries_.size()) + 64;
  }
  entries_.emplace_back(std::move(buffer), &replica);
}

std::vector<BufferEvictor::Candidate> BufferEvictor::idle_candidates() {
  std::unique_lock lock{mutex_};
  const auto entries = entries_;
  lock.unlock();
  std::vector<Candidate> candidates;
  for (const auto& [known, replica] : entries) {
    auto buffer = known.lock();
    if (const auto state = buffer ? buffer->eviction_state_of(*replica, now_) : std::nullopt) {
      candidates.push_back({std::move(buffer), replica, *state});
    }
  }
  std::ranges::sort(candidates, std::greater{}, &Candidate::eviction_order);
  return candidates;
}

void BufferEvictor::put_wasteful_first(std::vector<Candidate>& candidates, std::size_t bytes) {
  std::map<Address, std::size_t> spare_bytes;
  for (const auto& [buffer, replica, state] : candidates) {
    auto& spare = spare_bytes.try_emplace(state.first_chunk.address, state.first_chunk.bytes).first->second;
    spare = excess(spare, buffer->bytes());
  }
  std::size_t wasted_bytes = 0;
  for (auto& [address, spare] : spare_bytes) {
    spare = round_down(spare, os::large_page_bytes);
    wasted_bytes += spare;
  }
  if (wasted_bytes < bytes) return;
  std::ranges::stable_sort(candidates, std::greater{}, [&](const Candidate& each) {
    return spare_bytes[each.state.first_chunk.address];
  });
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
  std::vector<Candidate> candidates = idle_candidates();
  put_wasteful_first(candidates, bytes);
  std::size_t idle_bytes = 0;
  for (const Candidate& each : candidates)
    idle_bytes += round_up(each.buffer->bytes(), os::large_page_bytes) + os::large_page_bytes;
  // Not even with the pages at their ends would they be enough, so they may as well stay.
  if (idle_bytes < bytes) return false;

  std::size_t freed_bytes = 0;
  auto next = candidates.begin();
  for (; next != candidates.end() && freed_bytes < bytes; ++next) {
    if (!try_step([&] { return next->buffer->spill(*next->replica); })) continue;
    freed_bytes += next->buffer->bytes();
    spilled_bytes_ += next->buffer->bytes();
    ++spills_;
  }
  if (freed_bytes == 0) return false;
  if (is_notice_due_.exchange(false)) {
    warn(fmt::format("{} is full, so idle buffers are spilled to host memory. Its statistics count them",
                     name_));
  }
  // As much is likely to be wanted again. If it is written back now, the next upload need not wait.
  for (std::size_t ahead_bytes = 0; next != candidates.end() && ahead_bytes < freed_bytes; ++next) {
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
  std::size_t bytes = 0;
  for (const Candidate& each : frees_device_memory_ ? idle_candidates() : std::vector<Candidate>{})
    bytes += each.buffer->bytes();
  return bytes == 0
             ? ""
             : fmt::format("Idle buffers hold {}, which set_spilling would let go", format_size(bytes));
}

void BufferEvictor::add_statistics(Statistics& statistics) const {
  statistics.spills = spills_;
  statistics.spilled_bytes = spilled_bytes_;
}

}  // namespace plimsoll::detail
