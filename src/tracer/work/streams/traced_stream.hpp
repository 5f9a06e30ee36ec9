#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "tracer/work/streams/stream_api.hpp"
#include "tracer/work/throttle.hpp"

namespace plimsoll::tracer {

/// The commands of one stream. Between the program's waits it learns what has finished from markers: events
/// of its own, recorded now and then and polled later. Thread-safe.
///
/// Only a thread that the program has called with this stream, and that has seen that it is not capturing,
/// may call `admit`, `count` and `mark`. No other thread knows that the handle is alive and what it means.
class TracedStream {
 public:
  TracedStream(const StreamApi& api, cu::Handle context, cu::Handle handle, std::uint64_t device) noexcept
      : work{device}, api_{api}, context_{context}, handle_{handle} {}

  [[nodiscard]] cu::Handle context() const noexcept { return context_; }

  /// Holds the thread back as --max-in-flight asks.
  void admit();
  /// Records a command that the driver has accepted, and returns its number.
  std::uint64_t count(Event command);
  /// Puts a marker behind the last command.
  void mark();
  /// Any thread may call it. It does nothing if another is at work here.
  void poll();
  /// Gives back all events, as must be done before their context ends.
  void drop_markers();

  WorkCount work;

 private:
  struct DestroyEvent {
    const StreamApi* api;
    void operator()(cu::Handle event) const { api->event_destroy(event); }
  };
  struct Marker {
    std::unique_ptr<void, DestroyEvent> event;
    std::uint64_t commands = 0;
  };

  // These two need the mutex, and an HiddenCalls.
  void place_marker();
  void read_markers();

  const StreamApi& api_;
  cu::Handle context_;
  cu::Handle handle_;
  /// A pager waits for the device only while it sees commands finish, so it needs markers more often.
  std::uint64_t stride_ = Throttle::marker_stride(run_settings().overflows ? 16 : 128);
  std::atomic<std::uint64_t> marked_{0};
  Throttle throttle_;

  std::mutex mutex_;
  std::deque<Marker> pending_;
  std::vector<Marker> spare_;
};

}  // namespace plimsoll::tracer
