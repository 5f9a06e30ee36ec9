#include "library/driver/hip/hip_streams.hpp"

#include <atomic>

#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// The first of a run of ids with one for each device. The run from zero is that of the default streams.
std::uint64_t new_ids() {
  constexpr std::uint64_t most_devices = 1024;
  static std::atomic<std::uint64_t> next{most_devices};
  return next.fetch_add(most_devices, std::memory_order_relaxed);
}

bool is_default(cu::Handle stream) { return address_of(stream) <= cu::per_thread_stream; }

}  // namespace

HipStreams& HipStreams::get() {
  static auto* streams = new HipStreams;  // Streams are released during exit too.
  return *streams;
}

cu::Result HipStreams::create(cu::Handle* stream, unsigned flags) {
  const cu::Result result = hip_.call(hip_.alike.stream_create, stream, flags);
  if (result != cu::success) return result;
  ScopeExit undo{[&] { hip_.call(hip_.alike.stream_destroy, *stream); }};
  const std::lock_guard lock{mutex_};
  known_[*stream] = {new_ids(), 1};
  undo.dismiss();
  destroy_drained();
  return result;
}

cu::Result HipStreams::destroy(cu::Handle stream) {
  const std::lock_guard lock{mutex_};
  known_.erase(stream);
  retired_.push_back(stream);
  destroy_drained();
  return cu::success;
}

void HipStreams::destroy_drained() {
  std::erase_if(retired_, [&](cu::Handle stream) {
    if (hip_.call(hip_.alike.stream_query, stream) == cu::not_ready) return false;
    hip_.call(hip_.alike.stream_destroy, stream);
    return true;
  });
}

void HipStreams::adopt(cu::Handle stream) {
  if (is_default(stream)) return;
  const std::lock_guard lock{mutex_};
  StreamRecord& known = known_[stream];
  if (known.use_count++ == 0) known.id = new_ids();
}

void HipStreams::release(cu::Handle stream) noexcept {
  const std::lock_guard lock{mutex_};
  const auto found = known_.find(stream);
  if (found != known_.end() && --found->second.use_count == 0) known_.erase(found);
}

cu::Result HipStreams::identify(cu::Handle stream, std::uint64_t* id) {
  if (hip_.stream_id) return hip_.call(hip_.stream_id, HipLibrary::native(stream), id);
  if (is_default(stream)) {
    thread_local const std::uint64_t per_thread_ids = new_ids();
    int device = 0;
    const cu::Result result = hip_.call(hip_.get_device, &device);
    *id = (address_of(stream) == cu::per_thread_stream ? per_thread_ids : 0) + static_cast<unsigned>(device);
    return result;
  }
  const std::lock_guard lock{mutex_};
  const auto found = known_.find(stream);
  *id = found != known_.end() ? found->second.id : no_stream_id;
  return cu::success;
}

}  // namespace plimsoll::detail
