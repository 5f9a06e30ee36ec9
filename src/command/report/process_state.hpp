#pragma once

#include "command/report/copies.hpp"

namespace plimsoll::detail::report {

/// Follows the events of one process.
class ProcessState {
 public:
  struct TrackedDevice {
    DeviceState state;
    /// One for each row. Empty if the driver gave no figure.
    std::vector<Reading> readings{};
  };

  ProcessState(SymbolTable& symbols, Quotas& quotas);
  ProcessState(const ProcessState&) = delete;
  ProcessState& operator=(const ProcessState&) = delete;
  ~ProcessState() = default;

  /// Starts to fetch what `follow` will touch for an event that is soon to come.
  void prefetch_for(const Event& event) const;
  /// Throws Error if more bytes are live than any machine has.
  void follow(const Event& event);
  [[nodiscard]] Process finish(bool has_run_heap) const;

  [[nodiscard]] const Activity& activity() const noexcept { return activity_; }
  [[nodiscard]] const CallStacks& stacks() const noexcept { return stacks_; }
  [[nodiscard]] const std::map<std::uint64_t, TrackedDevice>& devices() const noexcept { return devices_; }
  [[nodiscard]] const LiveItems& objects() const noexcept { return objects_; }
  [[nodiscard]] const CopyWatch& copies() const noexcept { return copies_; }
  [[nodiscard]] const std::vector<Row>& rows() const noexcept { return rows_; }
  [[nodiscard]] const std::vector<Reading>& host_readings() const noexcept { return host_readings_; }

 private:
  struct StreamCounts {
    DeviceState* device = nullptr;
    std::uint64_t submitted = 0;
    std::uint64_t finished = 0;
    std::uint64_t waited = 0;
  };

  /// Null past the limit.
  DeviceState* device_of(const Event& event);
  void follow_on_device(const Event& event, DeviceState& device);
  void follow_block(const Event& event, DeviceState& device);
  void follow_object(const Event& event);
  void note_sample(const Event& event);
  void note_text(const Event& event);
  void submit(const Event& event, DeviceState& device);
  void complete(const Event& event);
  void add_row(std::uint32_t stack);

  Quotas& quotas_;
  Process summary_;
  Activity activity_;
  CallStacks stacks_;
  std::map<std::uint64_t, TrackedDevice> devices_;
  LiveItems objects_{activity_, stacks_, quotas_};
  CopyWatch copies_{quotas_};
  std::unordered_map<std::uint64_t, StreamCounts> streams_;

  bool was_last_a_free_ = false;
  bool has_unwaited_kernel_ = false;
  bool has_unread_kernel_ = false;
  std::uint64_t unwaited_ = 0;
  std::uint64_t commands_at_last_wait_ = 0;
  /// The next row, as far as it is kept up to date.
  Row row_;
  Reading host_;
  std::uint64_t all_bytes_ = 0;
  std::uint64_t lazy_bytes_ = 0;
  SeriesBuilder host_series_;

  std::size_t most_rows_;
  /// A power of two. There is a row for every so many commands.
  std::uint64_t row_stride_ = 1;
  std::vector<Row> rows_;
  std::vector<Reading> host_readings_;
};

}  // namespace plimsoll::detail::report
