#include "library/planner/crew.hpp"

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

/// One line of search. Searchers differ only in their dice and in which greedy orders they try.
class Searcher {
 public:
  Searcher(std::uint64_t seed, unsigned number, unsigned searcher_count) noexcept
      : dice_{Dice{Dice{seed}.next() + number}.next()}, recipes_{number, searcher_count} {}

  /// Works on the task for a few milliseconds, or for one step if that is longer.
  void take_turn(Board::Task& task, Meter& meter) {
    constexpr std::uint64_t turn_steps = 4'000'000;
    if (problem_ != task.problem) {
      portfolio_ = make_portfolio(*task.problem, recipes_);
      problem_ = task.problem;
    }
    while (meter.steps() < turn_steps && !meter.is_spent() && !task.standing.is_settled()) {
      portfolio_->step(task.standing, dice_, meter);
    }
  }

 private:
  Dice dice_;
  RecipeShare recipes_;
  std::shared_ptr<const Problem> problem_;
  std::unique_ptr<Method> portfolio_;
};

/// Under a work limit the searchers go in rounds: a fixed number of them start from one state of the board,
/// and their results are merged in order when all are done. Threads and timing then cannot change the plan.
/// Otherwise there is one for each thread, and none waits for another.
class Crew {
 public:
  Crew(Board& board, const PlanOptions& options)
      : board_{board},
        goes_in_rounds_{options.work_limit.has_value()},
        most_steps_{std::min(options.work_limit.value_or(UINT64_MAX), UINT64_MAX / steps_per_work_unit) *
                    steps_per_work_unit} {
    constexpr unsigned searchers_in_a_round = 8;
    // Each searcher has its own tables, of some hundred bytes an item.
    const auto affordable =
        static_cast<unsigned>(std::clamp<std::size_t>(2'000'000 / board.offsets().size(), 2, 256));
    const unsigned threads = options.thread_count != 0 ? options.thread_count
                                                       : static_cast<unsigned>(os::thread_processor_count());
    const unsigned count = std::min(goes_in_rounds_ ? searchers_in_a_round : threads, affordable);
    thread_count_ = std::min(threads, count);
    for (unsigned number = 0; number < count; ++number) seats_.push_back({{options.seed, number, count}});
    for (Seat& seat : seats_) deal(seat);
  }

  /// Asks `goes_on` now and then, with the board's figures and the work done, and without the lock.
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
        const auto figures = std::tuple{board_.peak(), board_.lower_bound(), work_done()};
        lock.unlock();
        if (!std::apply(goes_on, figures)) break;
      }
    }
    if (failure_) std::rethrow_exception(failure_);
    for (Seat& seat : seats_) collect(seat);
  }

  [[nodiscard]] std::uint64_t work_done() const noexcept { return steps_ / steps_per_work_unit; }

 private:
  struct Seat {
    Searcher searcher;
    Board::Task task{};
    Meter meter{};
  };

  void stop() {
    stop_ = true;
    has_stopped_.notify_all();
    has_work_.notify_all();
  }

  void deal(Seat& seat) {
    seat.task = board_.next_task();
    seat.meter = {((most_steps_ - steps_) / seats_.size()) + 1, stop_};
    ready_.push_back(&seat);
    has_work_.notify_one();
  }

  void collect(Seat& seat) {
    board_.merge(seat.task);
    steps_ += std::exchange(seat.meter, {}).steps();
  }

  void finish_turn(Seat& seat) {
    if (goes_in_rounds_ && ++finished_count_ % seats_.size() != 0) return;
    const std::span<Seat> finished = goes_in_rounds_ ? std::span{seats_} : std::span{&seat, 1};
    for (Seat& each : finished) collect(each);
    if (stop_ || board_.is_settled() || steps_ >= most_steps_) return stop();
    for (Seat& each : finished) deal(each);
  }

  void work() noexcept {
    try {
      std::unique_lock lock{mutex_};
      while (true) {
        has_work_.wait(lock, [&] { return stop_ || !ready_.empty(); });
        if (stop_) return;
        Seat& seat = *ready_.front();
        ready_.pop_front();
        lock.unlock();
        // A copy, as the seats' own meters share cache lines.
        Meter meter = seat.meter;
        seat.searcher.take_turn(seat.task, meter);
        lock.lock();
        seat.meter = meter;
        finish_turn(seat);
      }
    } catch (...) {
      const std::scoped_lock lock{mutex_};
      failure_ = std::current_exception();
      stop();
    }
  }

  Board& board_;
  bool goes_in_rounds_;
  std::uint64_t most_steps_;
  unsigned thread_count_ = 0;
  std::vector<Seat> seats_;
  std::atomic<bool> stop_ = false;

  /// Guards the board and all below.
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_stopped_;
  std::deque<Seat*> ready_;
  std::uint64_t finished_count_ = 0;
  std::uint64_t steps_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::uint64_t improve(Board& board, const PlanOptions& options, PlanClock::time_point start) {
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
  if (!goes_on(board.peak(), board.lower_bound(), 0) || board.is_settled()) return 0;
  Crew crew{board, options};
  crew.run(start + time_limit, goes_on);
  return crew.work_done();
}

}  // namespace plimsoll::detail::planner
