#include "tracer/work/queues/queue.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace plimsoll::tracer::queues {

class Queue::Polling {
 public:
  explicit Polling(Queue& queue) : queue_{queue}, lock_{queue.polling_} {}
  Polling(Queue& queue, std::try_to_lock_t tag) : queue_{queue}, lock_{queue.polling_, tag} {}
  Polling(const Polling&) = delete;
  Polling& operator=(const Polling&) = delete;
  ~Polling() {
    if (!lock_) return;
    const std::vector<FinishedEvent> all = std::exchange(queue_.finished_events_, {});
    lock_.release()->unlock();
    for (const FinishedEvent& each : all) {
      if (each.needs_wait && !is_in_event_callback) queue_.runtime_.wait(1, &each.event);
      queue_.runtime_.release_event(each.event);
      --queue_.unreleased_count_;
    }
  }

  explicit operator bool() const noexcept { return lock_.owns_lock(); }

 private:
  Queue& queue_;
  std::unique_lock<std::recursive_mutex> lock_;
};

Queue::Queue(const Runtime& runtime, Handle handle, const Device& device) noexcept
    : runtime_{runtime},
      handle_{handle},
      context_{runtime.queue_context.value<Handle>(handle)},
      is_in_order_{(runtime.queue_flags.value<std::uint64_t>(handle, 1) & 1U) == 0},
      reuses_events_{runtime.reuses_events != nullptr && runtime.reuses_events(device.handle)},
      device_{device},
      count_{device.number} {}

bool Queue::is_long_idle() const noexcept {
  constexpr std::uint64_t long_idle_ns = 1'000'000'000;
  return is_drained() && used_ns_ + long_idle_ns < now_ns();
}

void Queue::admit() {
  poll(Effort::few);
  if (is_in_event_callback) return;
  throttle_.admit(count_, [&] {
    flush_and_poll();
    return true;
  });
}

std::uint64_t Queue::add(const Event& command, Handle event) {
  used_ns_.store(now_ns(), std::memory_order_relaxed);
  const std::uint64_t number = count_.submit(command);
  std::unique_lock lock{pending_mutex_};
  pending_.emplace_hint(pending_.end(), number, Pending{event, command.label});
  // --max-in-flight needs an exact count.
  constexpr std::uint64_t exact_commands = 128;
  const bool is_long = pending_.size() > std::max(exact_commands, run_settings().max_in_flight);
  lock.unlock();
  if (reuses_events_ && is_long && event != nullptr) join_previous(number);
  return number;
}

void Queue::join_previous(std::uint64_t command) {
  // The count lags by at most this part of the backlog, and the events that are held grow with its logarithm.
  constexpr std::uint64_t parts = 32;
  const Polling polling{*this, std::try_to_lock};
  if (!polling) return;
  const std::uint64_t longest_run = (count_.submitted() - finished_count_) / parts;
  // More than one is taken where an earlier call found the queue being polled.
  while (true) {
    std::unique_lock lock{pending_mutex_};
    const auto later = pending_.find(command);
    const auto earlier = later == pending_.end() ? later : pending_.find(command - later->second.commands);
    if (earlier == pending_.end() || earlier->second.commands + later->second.commands > longest_run) return;
    later->second.commands += earlier->second.commands;
    const auto node = pending_.extract(earlier);
    lock.unlock();
    let_go(node.mapped(), false);
  }
}

void Queue::poll(Effort effort) {
  const Polling lock{*this, std::try_to_lock};
  if (!lock) return;
  sweep(effort);
  record_progress();
}

void Queue::flush_and_poll() {
  const Polling lock{*this, std::try_to_lock};
  if (!lock) return;
  const std::uint64_t submitted = count_.submitted();
  sweep(Effort::many);
  // Only its commands prove that a queue which was made out of sight still exists.
  if (!is_closed_ && first_from(0) && std::exchange(flushed_count_, submitted) != submitted)
    runtime_.flush(handle_);
  record_progress();
}

void Queue::sample_device() {
  const Polling lock{*this, std::try_to_lock};
  if (!lock || is_closed_ || !device_.reports_free_bytes) return;
  const auto measure = [&]() -> std::optional<std::size_t> {
    const auto free_bytes = runtime_.device_free_bytes.value<std::size_t>(device_.handle, SIZE_MAX);
    if (free_bytes > device_.total_bytes) return std::nullopt;
    record_sample(Event::Gauge::device_used, device_.number, device_.total_bytes - free_bytes);
    return free_bytes;
  };
  if (TotalBudget* total = device_.budget->total()) {
    total->sample_whole_card(measure);
  } else {
    measure();
  }
}

Event Queue::failure_event(std::uint64_t label) const noexcept {
  return {.kind = Event::Kind::failure,
          .device = device_.number,
          .stream = count_.stream(),
          .label = label,
          .count = number_of(Event::Refuser::driver),
          .other = number_of(Event::Source::plain)};
}

void Queue::waited(std::uint64_t first, std::uint64_t last, std::uint64_t duration_ns) {
  const Polling lock{*this};
  if (is_in_order_) first = 0;
  // Some runtimes end a wait a moment before the events say so.
  for (auto entry = first_from(first); entry && entry->first <= last; entry = first_from(entry->first + 1)) {
    if (!take_if_finished(*entry)) take_finished(entry->first);
  }
  if (first == 0) finish_part_of_run(last);
  sweep(Effort::many);
  count_.wait(finished_count_, duration_ns);
  record_progress();
}

bool Queue::holds(std::uint64_t command) {
  const std::lock_guard lock{pending_mutex_};
  return pending_.contains(command);
}

void Queue::release_event(std::uint64_t command, Handle event) {
  const std::lock_guard lock{pending_mutex_};
  const auto found = pending_.find(command);
  if (found != pending_.end()) found->second.is_released = true;
  record_object(found != pending_.end() ? Event::Kind::release : Event::Kind::destroy, Event::Object::event,
                event);
}

void Queue::close() {
  const Polling lock{*this};
  is_closed_ = true;
  awaits_destruction_ = true;
  sweep(Effort::many);
  record_progress();
  if (awaits_destruction_) record_object(Event::Kind::release, Event::Object::stream, handle_);
}

void Queue::drop_events() {
  {
    const Polling lock{*this};
    while (const auto entry = first_from(0)) take_finished(entry->first);
    record_progress();
  }
  // Another thread may still be releasing those that it took out.
  while (unreleased_count_ != 0) std::this_thread::yield();
}

std::optional<Queue::Entry> Queue::first_from(std::uint64_t command) {
  const std::lock_guard lock{pending_mutex_};
  const auto found = pending_.lower_bound(command);
  return found == pending_.end() ? std::nullopt : std::optional<Entry>{*found};
}

void Queue::sweep(Effort effort) {
  auto entry = first_from(0);
  while (entry && take_if_finished(*entry)) entry = first_from(0);
  if (!entry) return;

  // Later commands may have overtaken the oldest. A cursor goes round, so that each poll stays short.
  cursor_ = std::max(cursor_, entry->first + 1);
  for (std::uint64_t misses = 0; misses < number_of(effort);) {
    entry = first_from(cursor_);
    cursor_ = entry ? entry->first + 1 : 0;
    if (!entry) return;
    if (!take_if_finished(*entry)) ++misses;
  }
}

bool Queue::take_if_finished(const Entry& entry) {
  const auto& [command, pending] = entry;
  const Progress progress =
      pending.event == nullptr ? Progress::finished : runtime_.progress_of(pending.event);
  if (progress == Progress::unfinished) return false;
  if (progress == Progress::out_of_memory) record(failure_event(pending.label));
  // Some runtimes reclaim what finished commands used only in a wait. This one blocks at most until
  // the event's callbacks have returned.
  const std::uint64_t limit = run_settings().max_in_flight;
  take_finished(command, limit != 0 && command % limit < pending.commands);
  return true;
}

void Queue::take_finished(std::uint64_t command, bool needs_wait) {
  std::unique_lock lock{pending_mutex_};
  const auto node = pending_.extract(command);
  lock.unlock();
  if (node.empty()) return;
  finished_count_ += node.mapped().commands;
  let_go(node.mapped(), needs_wait);
}

void Queue::let_go(const Pending& pending, bool needs_wait) {
  if (pending.is_released) record_object(Event::Kind::destroy, Event::Object::event, pending.event);
  if (pending.event == nullptr) return;
  finished_events_.push_back({pending.event, needs_wait});
  ++unreleased_count_;
}

void Queue::finish_part_of_run(std::uint64_t last) {
  const std::lock_guard lock{pending_mutex_};
  const auto run = pending_.upper_bound(last);
  if (run == pending_.end()) return;
  const std::uint64_t finished = detail::excess(run->second.commands, run->first - last);
  run->second.commands -= finished;
  finished_count_ += finished;
}

void Queue::record_progress() {
  count_.finish(finished_count_);
  if (is_idle() && std::exchange(awaits_destruction_, false)) {
    record_object(Event::Kind::destroy, Event::Object::stream, handle_);
  }
}

void Queue::record_object(Event::Kind kind, Event::Object object, Handle handle) const noexcept {
  record({.kind = kind,
          .device = device_.number,
          .stream = count_.stream(),
          .address = detail::address_of(handle),
          .memory = number_of(object)});
}

}  // namespace plimsoll::tracer::queues
