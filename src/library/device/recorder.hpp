#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <plimsoll/device_info.hpp>
#include <string>
#include <vector>

#include "library/diagnostics/labels.hpp"
#include "library/driver/driver.hpp"
#include "support/os/fork.hpp"
#include "support/trace/event.hpp"
#include "support/trace/tracer_link.hpp"
#include "support/trace/writer.hpp"

namespace plimsoll::detail {

/// Holds what this process recorded before exec. The new program's events follow in the same file.
class EarlierRecording {
 public:
  /// Makes a device's event say which process wrote it.
  static void sign(Event& device);

  /// Takes a trace's events in order. It returns false at the end, and for another process's trace.
  bool follow(const Event& event);

  /// Returns a free for each block that exec has ended, the newest first.
  std::vector<Event> take_frees();
  /// Returns the number that a device had, or else a new one. A device has one for each of its contexts.
  std::uint64_t number_device(const std::string& name);

  [[nodiscard]] std::uint64_t last_time_ns() const noexcept { return last_time_ns_; }
  [[nodiscard]] std::uint64_t last_label() const noexcept { return last_label_; }

 private:
  bool is_own_ = false;
  std::uint64_t last_time_ns_ = 0;
  std::uint64_t last_label_ = 0;
  std::uint64_t device_count_ = 0;
  std::multimap<std::string, std::uint64_t> devices_;
  /// The key is a device and an address.
  std::map<std::pair<std::uint64_t, Address>, Event> live_;
};

/// Writes the events of all devices and threads to one trace, which under `plimsoll run` is the run's. A
/// trace that cannot be written any further ends with a warning; the program goes on.
class Recorder {
 public:
  /// Returns the process's recorder, or null without PLIMSOLL_TRACE or a run. Creating the file may throw.
  static Recorder* from_environment();

  /// It goes on with what this process wrote to the file before exec.
  explicit Recorder(const std::string& path);
  explicit Recorder(TracerLink& tracer) noexcept : tracer_{&tracer} {}

  [[nodiscard]] bool is_inherited() const noexcept { return origin_.is_inherited(); }
  /// It is null unless the events go to a run's trace.
  [[nodiscard]] TracerLink* tracer() const noexcept { return tracer_; }

  /// Returns the number by which events name the device.
  std::uint64_t add_device(const Driver& driver);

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
