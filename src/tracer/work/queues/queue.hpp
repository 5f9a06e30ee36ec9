#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "tracer/work/queues/devices.hpp"
#include "tracer/work/throttle.hpp"
#include "tracer/work/work_count.hpp"

namespace plimsoll::tracer::queues {

/// The runtime may finish nothing more until the program's callback returns, so the thread must not be held.
inline constinit thread_local bool is_in_event_callback = false;

/// Follows the commands of one queue, in order or not. It holds a reference to the event of a command until
/// it has seen that command finish. Where the runtime would have reused the event meanwhile, that takes
/// memory, so in a long backlog one event stands for a run of commands. On a queue that is out of order, the
/// count is then an estimate until the program waits for the queue. Thread-safe.
class Queue {
 public:
  Queue(const Runtime& runtime, Handle handle, const Device& device) noexcept;

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] Handle handle() const noexcept { return handle_; }
  [[nodiscard]] Handle context() const noexcept { return context_; }
  [[nodiscard]] bool is_in_order() const noexcept { return is_in_order_; }
  [[nodiscard]] const WorkCount& count() const noexcept { return count_; }
  [[nodiscard]] bool is_idle() const noexcept { return count_.finished() >= count_.submitted(); }
  /// It is idle and holds no event.
  [[nodiscard]] bool is_drained() const noexcept { return is_idle() && unreleased_count_ == 0; }
  /// It is drained, and has had no command for a while.
  [[nodiscard]] bool is_long_idle() const noexcept;
  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }

  /// Call before each command. It may hold the caller back.
  void admit();
  /// Takes over one reference to `event`, and returns the command's number.
  std::uint64_t add(const Event& command, Handle event);

  /// Looks at a few commands beyond the oldest that is unfinished, or at many.
  enum class Effort : std::uint8_t { few = 1, many = 32 };
  void poll(Effort effort);
  /// Polls, and makes sure that the commands have been started.
  void flush_and_poll();
  void sample_device();
  /// The event for a command that the runtime lacked the memory for.
  [[nodiscard]] Event failure_event(std::uint64_t label) const noexcept;

  /// The program has waited for the commands `first` to `last`.
  void waited(std::uint64_t first, std::uint64_t last, std::uint64_t duration_ns);

  [[nodiscard]] bool holds(std::uint64_t command);
  /// The program gave up the command's event. Records its end, now or when the command has finished.
  void release_event(std::uint64_t command, Handle event);
  /// The program is about to give up the queue. Records its end, now or when its commands have finished.
  void close();
  /// Drops all events, as their context is about to go.
  void drop_events();

 private:
  struct Pending {
    Handle event;
    std::uint64_t label;
    bool is_released = false;
    /// It stands for this many commands, of which it is the last.
    std::uint64_t commands = 1;
  };
  using Entry = std::pair<std::uint64_t, Pending>;
  struct FinishedEvent {
    Handle event;
    bool needs_wait;
  };
  /// Holds `polling_`. It releases the events of finished commands after it has unlocked, as that can run the
  /// program's callbacks, which may wait for a thread that wants the lock.
  class Polling;

  std::optional<Entry> first_from(std::uint64_t command);
  /// Lets a command stand for those before it, unless they are already a long run.
  void join_previous(std::uint64_t command);
  /// These need `polling_`.
  void sweep(Effort effort);
  bool take_if_finished(const Entry& entry);
  void take_finished(std::uint64_t command, bool needs_wait = false);
  void let_go(const Pending& pending, bool needs_wait);
  /// Counts the commands up to `last` as finished, where a later one stands for them.
  void finish_part_of_run(std::uint64_t last);
  void record_progress();
  void record_object(Event::Kind kind, Event::Object object, Handle handle) const noexcept;

  const Runtime& runtime_;
  Handle handle_;
  Handle context_;
  bool is_in_order_;
  bool reuses_events_;
  const Device& device_;
  WorkCount count_;
  Throttle throttle_;

  /// Only its holder takes commands out, so their events stay valid for it. A flush can run
  /// the program's callbacks, which may come back here.
  std::recursive_mutex polling_;
  std::vector<FinishedEvent> finished_events_;
  std::uint64_t cursor_ = 0;
  std::uint64_t finished_count_ = 0;
  std::uint64_t flushed_count_ = 0;
  bool awaits_destruction_ = false;
  std::atomic<bool> is_closed_{false};
  std::atomic<std::size_t> unreleased_count_{0};
  std::atomic<std::uint64_t> used_ns_{0};

  std::mutex pending_mutex_;
  std::map<std::uint64_t, Pending> pending_;
};

}  // namespace plimsoll::tracer::queues
