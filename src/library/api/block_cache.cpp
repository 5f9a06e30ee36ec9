#include <plimsoll/block_cache.hpp>

#include "library/device/access.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/diagnostics/misuse.hpp"

namespace plimsoll {

struct BlockCache::State {
  State(const Device& owner, std::string_view text, MemoryKind its_kind)
      : device{owner}, core{detail::Access::core(owner)}, label{detail::intern_label(text)}, kind{its_kind} {
    core.refuse_after_fork();
    std::tie(ref, timeline) = core.streams().add_cache();
    timeline->add_owner();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (!core.is_inherited()) timeline->remove_owner();
  }

  Device device;
  detail::DeviceCore& core;
  detail::LabelId label;
  MemoryKind kind;
  detail::StreamRef ref;
  std::shared_ptr<detail::Timeline> timeline;
  /// No free so far carries a later epoch.
  std::atomic<detail::Epoch> last_free{0};
};

BlockCache::BlockCache(const Device& device, std::string_view label, MemoryKind kind)
    : state_{std::make_shared<State>(device, label, kind)} {}

void* BlockCache::allocate(std::size_t bytes, bool overflow) const {
  const State& state = *state_;
  if (state.kind == MemoryKind::device) {
    if (const detail::Address address =
            state.core.try_allocate_cached(bytes, alignment, state.label, state.ref.id))
      return detail::pointer_to(address);
  }
  const detail::UnwindGuard guard;
  const AllocateOptions options{.alignment = alignment,
                                .label = detail::label_text(state.label),
                                .kind = state.kind,
                                .overflow = overflow};
  return state.core.allocate_pointer(bytes, state.ref, options, {});
}

void BlockCache::deallocate(void* pointer) const noexcept {
  if (pointer == nullptr) return;
  detail::report_failure([&] { state_->core.deallocate(detail::address_of(pointer), state_->ref); });
  // Threads may store out of order, so the epoch is read again until it has not moved.
  for (detail::Epoch epoch = state_->timeline->open_epoch(); state_->last_free != epoch;
       epoch = state_->timeline->open_epoch()) {
    state_->last_free = epoch;
  }
}

void BlockCache::release() const {
  if (!state_->core.is_inherited()) state_->timeline->wait(state_->last_free);
}

bool is_capturing(const Stream& stream) {
  detail::DeviceCore& core = detail::Access::core(stream);
  return !core.is_inherited() && !core.driver().is_gone() && core.driver().is_capturing(stream.native());
}

bool is_known_idle(const Stream& stream) {
  detail::DeviceCore& core = detail::Access::core(stream);
  return !core.is_inherited() && core.driver().is_idle(stream.native());
}

}  // namespace plimsoll
