#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <plimsoll/device_info.hpp>
#include <vector>

#include "library/device/earlier_recording.hpp"
#include "library/diagnostics/labels.hpp"
#include "support/os/fork.hpp"
#include "support/trace/tracer_link.hpp"
#include "support/trace/writer.hpp"

namespace plimsoll::detail {

/// Writes the events of all devices and threads to one trace, which under `plimsoll run` is the run's. A
/// trace that cannot be written any further ends with a warning; the program goes on.
class Recorder {
 public:
  /// Returns the process's recorder, or null without PLIMSOLL_TRACE or a run. Creating the file may throw.
  static Recorder* from_environment();
  /// Makes from_environment give one for this file. Throws if the process has a recorder.
  static void start_for_process(const std::string& path);
  static void close_for_process() noexcept;

  /// It goes on with what this process wrote to the file before exec.
  explicit Recorder(const std::string& path);
  explicit Recorder(TracerLink& tracer) noexcept : tracer_{&tracer} {}

  /// It is null unless the events go to a run's trace.
  [[nodiscard]] TracerLink* tracer() const noexcept { return tracer_; }

  /// Returns the number by which events name the device.
  std::uint64_t add_device(const DeviceInfo& info);

  /// Fills in the time and the thread.
  void record(Event event) noexcept;

  /// Calls `free`, and records the event if it returns true. No other thread can record the block's next
  /// allocation in between.
  template <class Free>
  bool record_free(const Event& event, Free free) {
    const std::lock_guard lock{mutex_};
    const bool is_freed = free();
    if (is_freed) write(event);
    return is_freed;
  }

  /// Ends the trace. Later events are dropped.
  void close() noexcept;

 private:
  void write(Event event) noexcept;
  void write_rank() noexcept;

  Origin origin_;
  std::mutex mutex_;
  EarlierRecording earlier_;
  std::optional<TraceWriter> writer_;
  TracerLink* tracer_ = nullptr;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  /// It follows the first device, which says whose trace this is.
  std::optional<Event> rank_fact_;
  std::vector<bool> written_labels_;
};

}  // namespace plimsoll::detail
