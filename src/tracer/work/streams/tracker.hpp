#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "tracer/memory/block_table.hpp"
#include "tracer/work/streams/traced_stream.hpp"

namespace plimsoll::tracer {

/// The devices, objects, blocks and work of CUDA or of HIP. Thread-safe, and only for use within a Call.
///
/// Its mutex is never held across a call that may block. A `stream` is a handle as `stream_of` gives it.
class Tracker {
 public:
  /// A stream, and the work of other streams that its next command will come after.
  struct Stream;
  /// How many commands of each stream lie before some place in a stream.
  using Point = std::vector<std::pair<std::shared_ptr<Stream>, std::uint64_t>>;

  explicit Tracker(const StreamApi& its_api) : api{its_api} {}

  /// Returns nothing if the thread has no context.
  std::optional<TracedDevice> current_device();
  TracedDevice device(int ordinal);
  /// The first call for a device fixes its budget.
  BudgetedDevice with_budget(TracedDevice device);
  /// Returns what the driver says of the thread's device, or nothing if it will not say.
  [[nodiscard]] std::optional<MemoryFigures> read_memory() const;

  /// Replaces the null stream by what it means to this caller.
  [[nodiscard]] cu::Handle stream_of(const Next& next, cu::Handle handle) const noexcept {
    if (handle != nullptr) return handle;
    return detail::pointer_to(next.is_per_thread() ? cu::per_thread_stream : api.legacy_stream);
  }
  /// It is also true if the driver will not say, and then nothing else may be asked about the stream.
  [[nodiscard]] bool is_capturing(cu::Handle stream) const;
  /// Does that for the stream of a command, and asks the driver only once in a call.
  [[nodiscard]] bool is_captured(const Next& next, cu::Handle stream) const {
    if (!next.is_captured) next.is_captured = is_capturing(stream);
    return *next.is_captured;
  }
  /// Returns the number for Event::stream, or zero if the thread has no context.
  std::uint64_t stream_number(cu::Handle stream);

  /// The work given to a context so far. Take it before a call that waits for the whole context, and hand it
  /// to `note_wait` afterwards. Null is the current context.
  Point context_point(cu::Handle context = nullptr);
  /// The program has waited for `point` since `start_ns`.
  static void note_wait(const Point& point, std::uint64_t start_ns);

  // Each of these makes the program's call, and returns its status. They take the program's own handles.
  /// A copy without a stream returns when it is done, unless both its ends are on devices.
  enum class Waits : bool { no, if_host_copy };
  /// `describe` gives the Event of a command that the driver has accepted.
  template <class Describe>
  Status submit(const Next& next, cu::Handle handle, const Describe& describe, Waits waits = Waits::no) {
    return submit_erased(next, stream_of(next, handle), std::cref(describe), waits);
  }
  /// Counts a further command of a call that `submit` has passed on.
  void count_also(const Next& next, cu::Handle handle, const Event& command);
  /// A command that is known by the name of its function.
  Status submit_named(const Next& next, cu::Handle handle);
  /// `name_of` is asked once for each kernel, after its first launch.
  Status launch(const Next& next, cu::Handle handle, const void* kernel, const char* (*name_of)(const void*));
  /// These three serve queries too: one that succeeds tells the program as much as a wait.
  Status wait_for_stream(const Next& next, cu::Handle handle);
  Status wait_for_event(const Next& next, cu::Handle event);
  Status wait_for_context(const Next& next, cu::Handle context);
  Status record_event(const Next& next, cu::Handle event, cu::Handle handle);
  Status order_after(const Next& next, cu::Handle handle, cu::Handle event);
  Status begin_capture(const Next& next, cu::Handle handle);
  Status end_capture(const Next& next, cu::Handle handle, const cu::Handle* graph);

  /// What an object ends with, unless the program destroys it.
  enum class Owner : bool { context, process };
  Status create(const Next& next, Event::Object kind, const cu::Handle* made, Owner owner = Owner::context);
  Status create_stream(const Next& next, const cu::Handle* made, unsigned flags);
  Status create_context(const Next& next, const cu::Handle* made, int ordinal);
  Status destroy(const Next& next, Event::Object kind, cu::Handle handle);
  /// Makes a call that may end `context`. `has_ended` is asked if it succeeds.
  Status end_context(const Next& next, cu::Handle context, const std::function<bool()>& has_ended);

  /// Learns from the streams' markers what has finished, unless there is a capture.
  void poll_streams();
  /// It changes when more commands are known to have finished.
  [[nodiscard]] std::uint64_t finished_commands();

  /// Whether any thread is capturing a graph.
  [[nodiscard]] bool has_capture();
  /// Makes a call that would ruin a capture in `context`, unless there is one. It must not block.
  std::optional<Status> unless_capturing(cu::Handle context, const std::function<Status()>& call);
  /// Returns those that the program has made or retained. A green context is not among them.
  std::vector<cu::Handle> contexts();
  [[nodiscard]] bool knows_context(cu::Handle context);

  const StreamApi& api;
  BlockTable blocks;

 private:
  struct Object {
    cu::Handle context = nullptr;
    TracedDevice device{};
    /// Plimsoll's own are not, as it keeps pools of them.
    bool is_recorded = true;
    /// A blocking stream keeps in step with the legacy stream.
    bool is_blocking = false;
    /// An event has the work that it was last recorded behind.
    Point point{};
  };
  using ObjectKey = std::pair<Event::Object, cu::Handle>;
  /// The context is null except for the legacy and per-thread streams, whose handles do not name one.
  using StreamKey = std::pair<cu::Handle, const void*>;
  class ThreadStreams;

  /// The driver needs memory of its own for contexts, modules and launches, which the heap's cache may hold.
  [[nodiscard]] Status call_or_trim_heaps(const Next& next) const;
  Status submit_erased(const Next& next, cu::Handle stream, const std::function<Event()>& describe,
                       Waits waits);
  /// Returns null if the stream is capturing, or the thread has no context.
  std::shared_ptr<Stream> active_stream(cu::Handle stream);
  std::shared_ptr<Stream> traced_stream_of(cu::Handle stream);
  void add_object(const Next& next, Event::Object kind, cu::Handle handle, Object object);
  static void record_object(Event::Kind what, const ObjectKey& key, const Object& object,
                            bool goes_with_context = false);
  void close_stream(cu::Handle stream);
  std::uint64_t kernel_label(const void* kernel, const char* (*name_of)(const void*));

  // These need the mutex.
  Point point_of(const std::shared_ptr<Stream>& traced) const;
  void retire_streams(const std::function<bool(const StreamKey&)>& is_over);
  template <class Visit>
  void for_each_stream(const Visit& visit) const {
    for (const auto& [key, traced] : streams_) visit(traced);
    for (const auto& traced : retired_) visit(traced);
  }

  std::mutex mutex_;
  std::map<int, std::uint64_t> device_numbers_;
  std::map<int, BudgetCounter*> budgets_;
  std::map<ObjectKey, Object> objects_;
  std::map<StreamKey, std::shared_ptr<Stream>> streams_;
  /// Destroyed streams and those of ended threads stay here until their work has been waited for.
  std::deque<std::shared_ptr<Stream>> retired_;
  std::unordered_map<const void*, std::uint64_t> labels_;

  std::once_flag has_probe_;

  /// The sampler holds it while it polls, and does not poll during a capture: HIP refuses to query even an
  /// older event of a capturing stream. It is taken before the other mutex.
  std::mutex polling_mutex_;
  /// The context of each stream that began a capture. It is null if it is not known.
  std::multimap<cu::Handle, cu::Handle> captures_;
};

struct Tracker::Stream : TracedStream {
  using TracedStream::TracedStream;

  bool is_legacy = false;
  /// The context's legacy stream, if this one keeps in step with it.
  std::shared_ptr<Stream> legacy;
  std::atomic<std::uint64_t> after_legacy{0};
  /// The tracker's mutex guards it.
  Point after;
};

}  // namespace plimsoll::tracer
