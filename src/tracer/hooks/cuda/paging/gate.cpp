// The gate of CUDA's devices, within which the library's pagers move pages.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <thread>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "tracer/hooks/cuda/memory/device_memory.hpp"
#include "tracer/hooks/cuda/paging/bypasses.hpp"
#include "tracer/hooks/cuda/paging/pagers.hpp"
#include "tracer/memory/library_link.hpp"

namespace plimsoll::tracer::cuda {
namespace {

cu::Device ordinal_in(std::string_view device) noexcept {
  const std::string_view digits = device.substr(device.find(':') + 1);
  cu::Device ordinal = 0;
  std::from_chars(digits.begin(), digits.end(), ordinal);
  return ordinal;
}

/// Polls until no command has finished for a given time. It never sleeps, as the device is idle from the
/// moment that the wait could end.
class Patience {
 public:
  explicit Patience(std::chrono::nanoseconds length)
      : length_ns_{static_cast<std::uint64_t>(std::max<std::int64_t>(length.count(), 0))} {}

  template <class Condition>
  [[nodiscard]] bool until(const Condition& is_met) {
    while (!is_met()) {
      if (now_ns() - since_ns_ > length_ns_ && !is_renewed()) return false;
      std::this_thread::yield();
    }
    return true;
  }

 private:
  /// Only a closed gate makes the work finite.
  bool is_renewed() {
    if (!gate_lock::is_held_here()) return false;
    tracker().poll_streams();
    since_ns_ = now_ns();
    const std::uint64_t finished = tracker().finished_commands();
    return std::exchange(finished_, finished) != finished;
  }

  std::uint64_t length_ns_;
  std::uint64_t since_ns_ = now_ns();
  std::uint64_t finished_ = tracker().finished_commands();
};

/// A primary context covers its green ones, and may have been made out of sight.
std::vector<cu::Handle> all_live_contexts() {
  std::vector<cu::Handle> contexts = tracker().contexts();
  int count = 0;
  real::device_count(&count);
  for (cu::Device ordinal = 0; ordinal < count; ++ordinal) {
    cu::Handle primary = active_primary_context(ordinal);
    if (primary != nullptr && std::ranges::find(contexts, primary) == contexts.end())
      contexts.push_back(primary);
  }
  return contexts;
}

/// No other thread is inside the gate, so no capture begins and no context ends.
bool wait_for_all_work(Patience& patience) {
  std::vector<OwnedEvent> marks;
  for (cu::Handle context : all_live_contexts()) {
    if (!marks.emplace_back(mark_context(context))) return false;
  }
  return !marks.empty() && std::ranges::all_of(marks, [&](const OwnedEvent& mark) {
    Status status = cu::success;
    return patience.until([&] { return (status = real::event_query(mark.get())) != cu::not_ready; }) &&
           status == cu::success;
  });
}

bool is_bypassed() {
  const char* cause = gate_lock::bypass();
  if (cause == nullptr) return false;
  notify_once(Event::Notice::paging_stopped,
              fmt::format("pages cannot move, because {}. What does not fit stays on the host", cause), true);
  return true;
}

bool close_gate(Patience patience) {
  if (is_bypassed() || tracker().has_capture() || !patience.until(has_searched_libraries) ||
      !patience.until(gate_lock::try_to_close)) {
    return false;
  }
  detail::ScopeExit reopen{gate_lock::open};
  if (!patience.until([] { return !gate_lock::has_others_inside(); }) || is_bypassed() ||
      tracker().has_capture() || !wait_for_all_work(patience)) {
    return false;
  }
  // The wait may have been long enough for another thread to load a library.
  if (!patience.until(has_searched_libraries) || is_bypassed()) return false;
  reopen.dismiss();
  return true;
}

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class CudaGate final : public detail::Gate {
 public:
  void add_pager(const char* device, detail::PagerLink& pager) noexcept override {
    if (!is_traced()) return;
    detail::attempt([&] {
      const Call call;
      // This fixes the card's room before the pager takes any.
      memory_of(device);
      pagers::add({&pager, ordinal_in(device), RunHeapCall::heap()});
    });
  }

  void remove_pager(detail::PagerLink& pager) noexcept override {
    if (is_traced()) detail::attempt([&] { pagers::remove(pager); });
  }

  bool close(std::chrono::nanoseconds patience) noexcept override {
    if (!is_traced() || gate_lock::is_held_here()) return false;
    const Call call;
    bool is_closed = false;
    detail::attempt([&] { is_closed = close_gate(Patience{patience}); });
    return is_closed;
  }

  void open() noexcept override { gate_lock::open(); }

  std::size_t room_bytes(const char* device) noexcept override {
    if (!is_traced()) return 0;
    const Call call;
    std::size_t bytes = 0;
    detail::attempt([&] { bytes = memory_of(device).room_for_pagers(); });
    return bytes;
  }

  std::size_t host_room_bytes() noexcept override {
    return run_settings().overflows ? BudgetCounter::of_host().free_bytes() : SIZE_MAX;
  }

  void trim_others(const char* device) noexcept override {
    if (!is_traced() || RunHeapCall::heap() != nullptr) return;
    const Call call;
    detail::attempt([&] { memory_of(device).trim_heap_and_pools(); });
  }

  std::size_t borrow(const char* device, const detail::PagerLink& borrower, std::size_t bytes,
                     std::uint64_t submissions) noexcept override {
    std::size_t lent_bytes = 0;
    if (is_traced())
      detail::attempt([&] { lent_bytes = pagers::borrow(ordinal_in(device), borrower, bytes, submissions); });
    return lent_bytes;
  }

  void record(const char* device, const detail::PagingRecord& own) noexcept override {
    if (!is_traced()) return;
    const Call call;
    notify_once(Event::Notice::overflow_began,
                "the program's memory does not fit on the device, so pages now move between it and the host, "
                "which is slower. The report gives the budget that would avoid this",
                true);
    detail::attempt([&] {
      const detail::PagingRecord record = pagers::for_whole_device(ordinal_in(device), own);
      tracer::record({.kind = Event::Kind::paging,
                      .device = memory_of(device).device().number,
                      .address = record.on_host_bytes,
                      .bytes = record.loaded_bytes,
                      .alignment = static_cast<std::uint64_t>(record.copying.count()),
                      .arena = record.peak_live_page_bytes,
                      .count = static_cast<std::uint64_t>(record.lost.count()),
                      .other = record.evicted_bytes});
    });
  }

 private:
  static DeviceMemory& memory_of(const char* device) {
    return DeviceMemory::of(tracker().device(ordinal_in(device)));
  }
};

constinit CudaGate the_cuda_gate;

}  // namespace
}  // namespace plimsoll::tracer::cuda

namespace plimsoll::tracer {

detail::Gate* cuda_gate() noexcept {
  // Before CUDA 12.5 the only wait for a whole context is one without a bound.
  const bool is_too_old = cuda::library.is_loaded() && cuda::real::context_record.find() == nullptr;
  return is_traced() && !is_too_old ? &cuda::the_cuda_gate : nullptr;
}

}  // namespace plimsoll::tracer
