#include "library/driver/host/crew.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <thread>
#include <vector>

#include "support/base/error.hpp"
#include "support/base/process.hpp"
#include "support/base/settings.hpp"

namespace plimsoll::detail {
namespace {

/// It lives on its owner's stack.
struct CrewJob {
  CrewTask task;
  const void* context;
  std::size_t parts;
  std::size_t seats;
  /// Under the crew's mutex. The first is the owner's.
  std::size_t taken_seats = 1;
  std::atomic<std::size_t> next_part{0};
  std::atomic<std::size_t> helpers{0};

  void work(std::size_t seat) noexcept {
    for (std::size_t part = next_part++; part < parts; part = next_part++) task(context, part, seat);
  }
};

class Crew {
 public:
  /// Null in a child that was forked after the threads had started.
  static Crew* get() {
    static Crew* const crew = new Crew;
    return crew->origin_.is_inherited() ? nullptr : crew;
  }

  void offer(CrewJob& job) {
    const std::lock_guard lock{mutex_};
    for (; helper_count_ + 1 < job.seats; ++helper_count_) {
      if (!attempt([&] { std::thread{[this] { serve(); }}.detach(); })) break;
    }
    jobs_.push_back(&job);
    ++serial_;
    for (std::size_t seat = 1; seat < job.seats; ++seat) offered_.notify_one();
  }

  /// Waits for the helpers that have joined.
  void withdraw(CrewJob& job) noexcept {
    {
      const std::lock_guard lock{mutex_};
      std::erase(jobs_, &job);
    }
    while (job.helpers != 0) std::this_thread::yield();
  }

 private:
  [[nodiscard]] CrewJob* open_job() const noexcept {
    const auto found = std::ranges::find_if(jobs_, [](const CrewJob* job) {
      return job->taken_seats < job->seats && job->next_part < job->parts;
    });
    return found != jobs_.end() ? *found : nullptr;
  }

  [[noreturn]] void serve() {
    // The slabs of a transfer and the steps of a solver follow each other faster than a sleeping thread
    // wakes.
    constexpr std::chrono::microseconds vigil{300};
    std::unique_lock lock{mutex_};
    for (;;) {
      if (CrewJob* job = open_job()) {
        const std::size_t seat = job->taken_seats++;
        ++job->helpers;
        lock.unlock();
        job->work(seat);
        --job->helpers;
        lock.lock();
        continue;
      }
      const std::uint64_t seen = serial_;
      lock.unlock();
      const auto deadline = std::chrono::steady_clock::now() + vigil;
      while (serial_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      lock.lock();
      offered_.wait(lock, [&] { return serial_ != seen; });
    }
  }

  Origin origin_;
  std::mutex mutex_;
  std::condition_variable offered_;
  std::vector<CrewJob*> jobs_;
  std::size_t helper_count_ = 0;
  std::atomic<std::uint64_t> serial_{0};
};

std::size_t usable_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return std::thread::hardware_concurrency();
  return static_cast<std::size_t>(CPU_COUNT(&allowed));
}

}  // namespace

std::size_t crew_threads() {
  static const std::size_t count =
      std::clamp<std::size_t>(settings::threads().value_or(usable_processors()), 1, most_crew_threads);
  return count;
}

void share_out(std::size_t parts, std::size_t threads, CrewTask task, const void* context) noexcept {
  CrewJob job{task, context, parts, std::min(parts, threads)};
  Crew* crew = nullptr;
  if (job.seats > 1) {
    attempt([&] {
      job.seats = std::min(job.seats, crew_threads());
      crew = Crew::get();
      if (crew != nullptr) crew->offer(job);
    });
  }
  job.work(0);
  if (crew != nullptr) crew->withdraw(job);
}

}  // namespace plimsoll::detail
