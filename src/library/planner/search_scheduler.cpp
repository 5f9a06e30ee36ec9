#include "library/planner/shared_best.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <tuple>

#include "support/base/scope_exit.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail::planner {
namespace {

using PlanClock = std::chrono::steady_clock;

constexpr std::uint64_t steps_per_work_unit = 1000;

/// One line of search. Searchers differ only in their random numbers and in which greedy orders they try.
class Searcher {
 public:
  Searcher(std::uint64_t seed, unsigned number, unsigned searcher_count) noexcept
      : rng_{Rng{Rng{seed}.next() + number}.next()}, orderings_{number, searcher_count} {}

  /// Works on the task for a few milliseconds, or for one step if that is longer.
  void search(SharedBest::Task& task, WorkCounter& counter) {
    constexpr std::uint64_t slice_steps = 4'000'000;
    if (problem_ != task.problem) {
      portfolio_ = make_portfolio(*task.problem, orderings_);
      problem_ = task.problem;
    }
    while (counter.steps() < slice_steps && !counter.is_spent() && !task.state.is_settled()) {
      portfolio_->step(task.state, rng_, counter);
    }
  }

 private:
  Rng rng_;
  OrderingShare orderings_;
  std::shared_ptr<const Problem> problem_;
  std::unique_ptr<Method> portfolio_;
};

/// Under a work limit the searchers go in rounds: a fixed number of them start from one shared state,
/// and their results are merged in order when all are done. Threads and timing then cannot change the plan.
/// Otherwise there is one for each thread, and none waits for another.
class SearchScheduler {
 public:
  SearchScheduler(SharedBest& best, const PlanOptions& options)
      : best_{best},
        goes_in_rounds_{options.work_limit.has_value()},
        most_steps_{std::min(options.work_limit.value_or(UINT64_MAX), UINT64_MAX / steps_per_work_unit) *
                    steps_per_work_unit} {
    constexpr unsigned searchers_in_a_round = 8;
    // Each searcher has its own tables, of some hundred bytes an item.
    const auto affordable =
        static_cast<unsigned>(std::clamp<std::size_t>(2'000'000 / best.offsets().size(), 2, 256));
    const unsigned threads = options.thread_count != 0 ? options.thread_count
                                                       : static_cast<unsigned>(os::thread_processor_count());
    const unsigned count = std::min(goes_in_rounds_ ? searchers_in_a_round : threads, affordable);
    thread_count_ = std::min(threads, count);
    for (unsigned number = 0; number < count; ++number) workers_.push_back({{options.seed, number, count}});
    for (Worker& worker : workers_) assign_task(worker);
  }

  /// Asks `goes_on` now and then, with the peak, the bound and the work done, and without the lock.
  template <class GoesOn>
  void run(PlanClock::time_point deadline, GoesOn goes_on) {
    {
      std::vector<std::jthread> threads;
      threads.reserve(thread_count_);
      const ScopeExit dismiss{[&] {
        const std::scoped_lock lock{mutex_};
        stop();
      }};
      for (unsigned count = 0; count < thread_count_; ++count) threads.emplace_back([this] { work(); });
      while (true) {
        std::unique_lock lock{mutex_};
        const auto next_look = std::min(deadline, PlanClock::now() + std::chrono::milliseconds{50});
        if (has_stopped_.wait_until(lock, next_look, [&] { return stop_.load(); })) break;
        const auto figures = std::tuple{best_.peak(), best_.lower_bound(), work_done()};
        lock.unlock();
        if (!std::apply(goes_on, figures)) break;
      }
    }
    if (failure_) std::rethrow_exception(failure_);
    for (Worker& worker : workers_) collect(worker);
  }

  [[nodiscard]] std::uint64_t work_done() const noexcept { return steps_ / steps_per_work_unit; }

 private:
  struct Worker {
    Searcher searcher;
    SharedBest::Task task{};
    WorkCounter counter{};
  };

  void stop() {
    stop_ = true;
    has_stopped_.notify_all();
    has_work_.notify_all();
  }

  void assign_task(Worker& worker) {
    worker.task = best_.next_task();
    worker.counter = {((most_steps_ - steps_) / workers_.size()) + 1, stop_};
    ready_.push_back(&worker);
    has_work_.notify_one();
  }

  void collect(Worker& worker) {
    best_.merge(worker.task);
    steps_ += std::exchange(worker.counter, {}).steps();
  }

  void finish_task(Worker& worker) {
    if (goes_in_rounds_ && ++finished_count_ % workers_.size() != 0) return;
    const std::span<Worker> finished = goes_in_rounds_ ? std::span{workers_} : std::span{&worker, 1};
    for (Worker& each : finished) collect(each);
    if (stop_ || best_.is_settled() || steps_ >= most_steps_) return stop();
    for (Worker& each : finished) assign_task(each);
  }

  void work() noexcept {
    try {
      std::unique_lock lock{mutex_};
      while (true) {
        has_work_.wait(lock, [&] { return stop_ || !ready_.empty(); });
        if (stop_) return;
        Worker& worker = *ready_.front();
        ready_.pop_front();
        lock.unlock();
        // A copy, as the workers' own counters share cache lines.
        WorkCounter counter = worker.counter;
        worker.searcher.search(worker.task, counter);
        lock.lock();
        worker.counter = counter;
        finish_task(worker);
      }
    } catch (...) {
      const std::scoped_lock lock{mutex_};
      failure_ = std::current_exception();
      stop();
    }
  }

  SharedBest& best_;
  bool goes_in_rounds_;
  std::uint64_t most_steps_;
  unsigned thread_count_ = 0;
  std::vector<Worker> workers_;
  std::atomic<bool> stop_ = false;

  /// Guards the shared state and all below.
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_stopped_;
  std::deque<Worker*> ready_;
  std::uint64_t finished_count_ = 0;
  std::uint64_t steps_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::uint64_t improve(SharedBest& best, const PlanOptions& options, PlanClock::time_point start) {
  using namespace std::chrono_literals;
  constexpr std::chrono::nanoseconds forever = 100 * 365 * 24h;
  const auto time_limit =
      std::clamp(options.time_limit.value_or(options.work_limit ? forever : 10s), 0ns, forever);
  const auto goes_on = [&](Bytes peak, Bytes lower_bound, std::uint64_t work) {
    const auto share = [](auto used, auto all) {
      return used >= all ? 1.0 : static_cast<double>(used) / static_cast<double>(all);
    };
    const PlanProgress progress{static_cast<std::size_t>(peak), static_cast<std::size_t>(lower_bound),
                                std::max(share((PlanClock::now() - start).count(), time_limit.count()),
                                         share(work, options.work_limit.value_or(UINT64_MAX)))};
    return (!options.progress || options.progress(progress)) && progress.fraction < 1;
  };
  if (!goes_on(best.peak(), best.lower_bound(), 0) || best.is_settled()) return 0;
  SearchScheduler scheduler{best, options};
  scheduler.run(start + time_limit, goes_on);
  return scheduler.work_done();
}

}  // namespace plimsoll::detail::planner
