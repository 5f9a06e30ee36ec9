#include "library/driver/host/thread_pool.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>
#include <vector>

#include "support/base/error.hpp"
#include "support/base/settings.hpp"
#include "support/os/fork.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail {
namespace {

/// It lives on its owner's stack.
struct ParallelJob {
  ParallelTask task;
  const void* context;
  std::size_t parts;
  std::size_t workers;
  /// The pool's mutex guards it. The first worker is the job's owner.
  std::size_t joined_workers = 1;
  std::atomic<std::size_t> next_part{0};
  std::atomic<std::size_t> helpers{0};

  void work(std::size_t worker) noexcept {
    for (std::size_t part = next_part++; part < parts; part = next_part++) task(context, part, worker);
  }
};

class ThreadPool {
 public:
  /// Returns null in a child that was forked after the threads had started.
  static ThreadPool* get() {
    static auto* const pool = new ThreadPool;
    return pool->origin_.is_inherited() ? nullptr : pool;
  }

  void offer(ParallelJob& job) {
    const std::lock_guard lock{mutex_};
    for (; helper_count_ + 1 < job.workers; ++helper_count_) {
      if (!attempt([&] { std::thread{[this] { serve(); }}.detach(); })) break;
    }
    jobs_.push_back(&job);
    ++serial_;
    for (std::size_t worker = 1; worker < job.workers; ++worker) offered_.notify_one();
  }

  /// Waits for the helpers that have joined.
  void withdraw(ParallelJob& job) noexcept {
    {
      const std::lock_guard lock{mutex_};
      std::erase(jobs_, &job);
    }
    while (job.helpers != 0) std::this_thread::yield();
  }

 private:
  [[nodiscard]] ParallelJob* open_job() const noexcept {
    const auto found = std::ranges::find_if(jobs_, [](const ParallelJob* job) {
      return job->joined_workers < job->workers && job->next_part < job->parts;
    });
    return found != jobs_.end() ? *found : nullptr;
  }

  [[noreturn]] void serve() {
    // The slabs of a transfer and the steps of a solver follow each other faster than a sleeping thread
    // wakes.
    constexpr std::chrono::microseconds spin_time{300};
    std::unique_lock lock{mutex_};
    for (;;) {
      if (ParallelJob* job = open_job()) {
        const std::size_t worker = job->joined_workers++;
        ++job->helpers;
        lock.unlock();
        job->work(worker);
        --job->helpers;
        lock.lock();
        continue;
      }
      const std::uint64_t seen = serial_;
      lock.unlock();
      const auto deadline = std::chrono::steady_clock::now() + spin_time;
      while (serial_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      lock.lock();
      offered_.wait(lock, [&] { return serial_ != seen; });
    }
  }

  Origin origin_;
  std::mutex mutex_;
  std::condition_variable offered_;
  std::vector<ParallelJob*> jobs_;
  std::size_t helper_count_ = 0;
  std::atomic<std::uint64_t> serial_{0};
};

}  // namespace

std::size_t pool_threads() {
  static const std::size_t count = std::clamp<std::size_t>(
      settings::threads().value_or(os::process_processor_count()), 1, most_pool_threads);
  return count;
}

void parallel_for(std::size_t parts, std::size_t threads, ParallelTask task, const void* context) noexcept {
  ParallelJob job{task, context, parts, std::min(parts, threads)};
  ThreadPool* pool = nullptr;
  if (job.workers > 1) {
    attempt([&] {
      job.workers = std::min(job.workers, pool_threads());
      pool = ThreadPool::get();
      if (pool != nullptr) pool->offer(job);
    });
  }
  job.work(0);
  if (pool != nullptr) pool->withdraw(job);
}

}  // namespace plimsoll::detail
