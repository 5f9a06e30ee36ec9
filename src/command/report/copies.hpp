#pragma once

#include <map>
#include <unordered_map>

#include "command/report/device_state.hpp"

namespace plimsoll::detail::report {

/// Watches one process's copies and the moves of its buffers.
class CopyWatch {
 public:
  /// The wasteful copies from one stack.
  struct Waste {
    const DeviceState* device = nullptr;
    Amount round_trips;
    Amount small;
    std::uint64_t longest_run = 0;
  };
  /// What buffers said of themselves at one site.
  struct Advice {
    const DeviceState* device = nullptr;
    Amount buffers;
  };

  explicit CopyWatch(Quotas& quotas) noexcept : quotas_{quotas} {}

  void copy(const Event& event, std::uint32_t stack, DeviceState& device);
  void move(const Event& event, const DeviceState& device);
  void advise(const Event& event, const DeviceState& device);
  /// Small copies with a kernel between them could not have been one.
  void end_run() noexcept {
    run_length_ = 0;
    run_start_.clear();
  }

  [[nodiscard]] std::vector<Route> routes() const;
  [[nodiscard]] const std::map<std::uint32_t, Waste>& waste() const noexcept { return waste_; }
  [[nodiscard]] const std::map<std::pair<Finding::Kind, std::string>, Advice>& advice() const noexcept {
    return advice_;
  }

 private:
  struct Traffic {
    Amount all;
    std::uint64_t small_copies = 0;
    void add(std::uint64_t bytes) noexcept;
  };
  struct DeviceTraffic {
    /// By Event::Direction.
    std::array<Traffic, 6> copies;
    std::array<Traffic, 6> moves;
  };
  struct CopyPair {
    Address last_target = 0;
    std::uint64_t reversals = 0;
  };
  struct SmallCopy {
    std::uint32_t stack = 0;
    std::uint64_t bytes = 0;
  };

  void watch_for_ping_pong(const Event& event, std::uint32_t stack, const DeviceState& device);
  void watch_for_small(const Event& event, std::uint32_t stack, DeviceState& device);
  Waste& waste_at(std::uint32_t stack, const DeviceState& device);

  Quotas& quotas_;
  std::unordered_map<const DeviceState*, DeviceTraffic> traffic_;
  /// By a hash of both addresses, the offset and the bytes.
  NumberMap<CopyPair> pairs_;
  std::uint64_t run_length_ = 0;
  /// Until the run is long enough to count.
  std::vector<SmallCopy> run_start_;
  std::map<std::uint32_t, Waste> waste_;
  std::map<std::pair<Finding::Kind, std::string>, Advice> advice_;
};

}  // namespace plimsoll::detail::report
