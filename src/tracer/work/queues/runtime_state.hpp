#pragma once

#include <span>
#include <unordered_map>

#include "tracer/work/queues/queue.hpp"
#include "tracer/work/queues/runtime_memory.hpp"

namespace plimsoll::tracer::queues {

/// A command on its way into a queue.
struct Submission {
  /// It is null if the command is not followed.
  std::shared_ptr<Queue> queue{};
  std::uint64_t start_ns = 0;
  /// Where the runtime puts the event, and the place for it if the program wants none.
  Handle* event = nullptr;
  Handle own_event = nullptr;
};

/// All that is known of one runtime. It is never destroyed. Thread-safe.
class RuntimeState {
 public:
  explicit RuntimeState(const Runtime& runtime) noexcept;

  [[nodiscard]] const Runtime& runtime() const noexcept { return runtime_; }
  [[nodiscard]] Devices& devices() noexcept { return devices_; }
  [[nodiscard]] RuntimeMemory& memory() noexcept { return memory_; }
  [[nodiscard]] BlockTable& blocks() noexcept { return memory_.blocks(); }

  /// `maker` is the context, program or kernel that it was made from.
  void create(Event::Object object, Handle handle, Handle maker);
  /// These two pass over handles that `create` has not seen. Call them before the runtime.
  void retain(Handle handle) noexcept;
  /// Returns whether that was the program's last reference.
  bool release(Handle handle) noexcept;
  /// Whether one of the runtime's references to the event is the tracer's.
  bool holds(Handle event);
  void drop_events_of(Handle context);

  /// Call before the runtime. It may hold the caller back, and points a null `event` at a place in
  /// `submission`.
  void begin(Submission& submission, Handle queue, Handle*& event) noexcept;
  /// The runtime has taken the command.
  void end(Submission& submission, const Event& command, bool has_waited);
  /// The runtime lacked the memory for the command.
  static void fail(const Queue& queue, std::uint64_t label) noexcept;
  std::uint64_t label_of_kernel(Handle kernel);

  /// Call before a wait for a whole queue, and pass the result on after it.
  struct Finish {
    std::shared_ptr<Queue> queue{};
    std::uint64_t commands = 0;
    std::uint64_t start_ns = 0;
  };
  Finish begin_finish(Handle queue);
  static void end_finish(const Finish& finish);
  /// For a barrier that is not followed as a command. A wait for its event still counts as one.
  void note_barrier(const Finish& before, Handle event);
  void waited_for(std::span<const Handle> events, std::uint64_t start_ns);

 private:
  struct CountedObject {
    Event::Object object = Event::Object::other;
    std::uint64_t device = 0;
    std::size_t references = 1;
    /// A queue's own, or that of an event's command.
    std::shared_ptr<Queue> queue{};
    /// The number of an event's command, or a kernel's label.
    std::uint64_t number = 0;
    /// It is the event of `note_barrier`, and the number is that of an earlier command, or zero.
    /// Its life is not recorded, as the runtime may have handed out that command's event again.
    bool is_barrier = false;
  };

  void add(Handle handle, const CountedObject& counted);
  std::optional<CountedObject> find(Handle handle);
  std::shared_ptr<Queue> trace_queue(Handle queue);
  std::vector<std::shared_ptr<Queue>> traced_queues();
  /// The caller holds `mutex_`.
  bool try_forget(const std::shared_ptr<Queue>& queue);
  /// Waits for blocks that only queued commands still hold, as long as those commands make progress.
  void wait_for_released(const TryAgain& try_again);
  void probe();

  const Runtime& runtime_;
  Devices devices_;
  RuntimeMemory memory_;
  std::atomic_flag is_probed_;

  std::mutex mutex_;
  std::unordered_map<Handle, CountedObject> objects_;
  /// These are the queues that the program holds, and those that still have commands.
  std::vector<std::shared_ptr<Queue>> queues_;
};

}  // namespace plimsoll::tracer::queues
