#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/trace/event.hpp"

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

}  // namespace plimsoll::detail
