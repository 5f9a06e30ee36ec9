#pragma once

#include <memory>
#include <vector>

#include "tracer/hooks/level_zero/hooks.hpp"
#include "tracer/work/throttle.hpp"

namespace plimsoll::tracer::level_zero {

/// A command queue, or an immediate command list. Its commands get no events of the tracer's, so between the
/// program's waits the tracer learns only whether all of them have finished.
struct TracedQueue {
  using Wait = OwnCall<Status(Handle, std::uint64_t)>;
  TracedQueue(std::uint64_t device, Wait its_wait, bool synchronous) noexcept
      : work{device}, wait{its_wait}, is_synchronous{synchronous} {}

  WorkCount work;
  /// The function that waits for it.
  Wait wait;
  bool is_synchronous;
  Throttle throttle{};
  /// How many commands it had when it was last polled.
  std::atomic<std::uint64_t> polled{0};
};

/// The first `commands` of a queue.
struct QueuePoint {
  std::shared_ptr<TracedQueue> queue{};
  std::uint64_t commands = 0;
};

struct ListedCommand {
  /// It is empty for a barrier.
  std::optional<Event> event{};
  /// The event or fence that tells of its end, or null.
  Handle signal = nullptr;
};

struct TracedObject {
  Event::Object kind = Event::Object::other;
  /// It is empty if the object is not recorded.
  std::optional<std::uint64_t> device{};
  Handle context = nullptr;
  /// A kernel's name.
  std::uint64_t label = 0;
  std::shared_ptr<TracedQueue> queue{};
  /// The commands of a list that is not immediate. They count each time that the list is executed. Level Zero
  /// lets only one thread at a time change a list, and none while it is executed.
  std::shared_ptr<std::vector<ListedCommand>> commands{};
};

// All of these are thread-safe.

/// Returns nothing for an object that was made out of sight, as by SYCL.
std::optional<TracedObject> find_object(Handle handle);
std::vector<std::shared_ptr<TracedQueue>> queues_on(std::uint64_t device);

/// Notes that an event or fence will be signalled at a point.
void note_signal(Handle signal, QueuePoint point);
/// The queue is null if no point is known.
QueuePoint point_of(Handle signal);

}  // namespace plimsoll::tracer::level_zero
