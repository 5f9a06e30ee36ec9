#include "tracer/sampler.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/os/file.hpp"
#include "tracer/tracer.hpp"

namespace plimsoll::inject {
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
  /// Held during a sample.
  std::timed_mutex sampling;
  /// Exit handlers are running, and the drivers may be gone.
  std::atomic<bool> has_stopped{false};
  std::mutex readings_mutex;
  std::map<std::pair<Event::Gauge, std::uint64_t>, std::uint64_t> readings;
};

[[gnu::tls_model("initial-exec")]] thread_local bool may_enter_heaps = true;

SamplerState& sampler_state() {
  static auto* const state = new SamplerState;
  return *state;
}

std::string process_status() {
  std::array<char, 4096> buffer{};
  const detail::os::File file{open("/proc/self/status", O_RDONLY | O_CLOEXEC)};
  // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): this file never blocks.
  const ssize_t size = read(file.get(), buffer.data(), buffer.size());
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

/// The main thread has called pthread_exit and all others have ended, so the process waits only for this one.
bool is_last_thread() {
  const std::string status = process_status();
  return status.find("State:\tZ") != std::string::npos && status.find("Threads:\t2\n") != std::string::npos;
}

void sample_host_memory() {
  const std::string text = process_status();
  const std::string_view status = text;
  const auto bytes_of = [&](std::string_view name) -> std::uint64_t {
    const std::size_t start = status.find(name);
    if (start == std::string_view::npos) return 0;
    const std::string_view rest = status.substr(start + name.size());
    return detail::to_unsigned(detail::trimmed(rest.substr(0, rest.find("kB")))).value_or(0) * 1024;
  };
  // Sandboxes that imitate Linux give only the sum, with mapped files.
  const std::uint64_t own_bytes = bytes_of("RssAnon:") + bytes_of("RssShmem:");
  const std::uint64_t bytes = own_bytes != 0 ? own_bytes : bytes_of("VmRSS:");
  if (bytes != 0) record_sample(Event::Gauge::host_resident, 0, bytes);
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

void* keep_sampling(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "plimsoll");
  const auto start = std::chrono::steady_clock::now();
  // It outlives its last sample, as a leak checker misjudges a thread that ends during exit.
  for (unsigned round = 0; round % 16 != 0 || !is_last_thread(); ++round) {
    take_sample(false);
    if (round % 16 == 0 && !sampler_state().has_stopped) detail::attempt(record_new_libraries);
    const auto age = std::chrono::duration_cast<milliseconds>(std::chrono::steady_clock::now() - start);
    std::this_thread::sleep_for(std::clamp(age / 256, milliseconds{2}, milliseconds{100}));
  }
  return nullptr;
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
  // The program's signals must go to the program's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_t thread{}; pthread_create(&thread, nullptr, keep_sampling, nullptr) == 0)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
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

}  // namespace plimsoll::inject
