#include "tracer/record/sampler.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "support/base/error.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::tracer {
namespace {

using std::chrono::milliseconds;

struct Probe {
  std::function<void()> take;
  Probe* next;
};

struct SamplerState {
  /// A list that only grows, without a lock: a probe may wait for a thread that is adding one.
  std::atomic<Probe*> probes{nullptr};
  std::atomic<bool> has_started{false};
  /// It is held during a sample.
  std::timed_mutex sampling;
  /// Exit handlers are running, and the drivers may be gone.
  std::atomic<bool> has_stopped{false};
  std::mutex readings_mutex;
  std::map<std::pair<Event::Gauge, std::uint64_t>, std::uint64_t> readings;
};

[[gnu::tls_model("initial-exec")]] thread_local bool may_enter_heaps = true;

constexpr auto* sampler_state = never_destroyed<SamplerState>;

void sample_host_memory() {
  if (const std::size_t bytes = os::resident_bytes(); bytes != 0)
    record_sample(Event::Gauge::host_resident, 0, bytes);
}

/// A probe may be waiting for a lock that the caller holds, so the wait for it is short.
void take_sample(bool is_last) noexcept {
  SamplerState& state = sampler_state();
  const Call call;
  const int saved = errno;
  const std::unique_lock lock{state.sampling,
                              std::chrono::system_clock::now() + milliseconds{is_last ? 2000 : 20}};
  if (lock && !state.has_stopped) {
    detail::attempt(sample_host_memory);
    for (const Probe* probe = state.probes; probe != nullptr; probe = probe->next)
      detail::attempt(probe->take);
  }
  if (is_last) state.has_stopped = true;
  errno = saved;
}

void keep_sampling() {
  const auto start = std::chrono::steady_clock::now();
  // It outlives its last sample, as a leak checker misjudges a thread that ends during exit.
  for (unsigned round = 0; round % 16 != 0 || !os::is_last_thread(); ++round) {
    take_sample(false);
    if (round % 16 == 0 && !sampler_state().has_stopped) detail::attempt(record_new_libraries);
    const auto age = std::chrono::duration_cast<milliseconds>(std::chrono::steady_clock::now() - start);
    std::this_thread::sleep_for(std::clamp(age / 256, milliseconds{2}, milliseconds{100}));
  }
}

void take_last_sample() {
  if (is_traced()) take_sample(true);
}

[[gnu::destructor]] void record_end() {
  if (!is_traced() || (!sampler_state().has_started && !has_gpu_runtime())) return;
  take_sample(true);
  detail::attempt(record_new_libraries);
  record({.kind = Event::Kind::end});
}

}  // namespace

void start_sampler() noexcept {
  sampler_state().has_started = true;
  detail::attempt([] { os::start_background_thread("plimsoll", keep_sampling); });
}

void add_probe(std::function<void()> probe) noexcept {
  detail::attempt([&] {
    std::atomic<Probe*>& probes = sampler_state().probes;
    auto* added = std::make_unique<Probe>(Probe{std::move(probe), probes}).release();
    while (!probes.compare_exchange_weak(added->next, added)) {
    }
    std::ignore = std::atexit(take_last_sample);
  });
}

void sample_now() noexcept {
  if (is_traced() && !is_heap_calling()) take_sample(false);
}

void add_heap_probe(std::function<void()> probe) noexcept {
  detail::attempt([&] {
    add_probe([read = std::move(probe)] {
      if (may_enter_heaps) read();
    });
  });
}

void sample_without_heaps() noexcept {
  const bool before = std::exchange(may_enter_heaps, false);
  sample_now();
  may_enter_heaps = before;
}

void record_sample(Event::Gauge gauge, std::uint64_t device, std::uint64_t bytes) noexcept {
  detail::attempt([&] {
    SamplerState& state = sampler_state();
    const std::lock_guard lock{state.readings_mutex};
    const auto [last, is_first] = state.readings.try_emplace({gauge, device}, bytes);
    if (std::exchange(last->second, bytes) == bytes && !is_first) return;
    record({.kind = Event::Kind::sample, .device = device, .bytes = bytes, .memory = number_of(gauge)});
  });
}

}  // namespace plimsoll::tracer
