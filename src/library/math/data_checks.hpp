#pragma once

#include "library/math/binding.hpp"
#include "library/math/check_reports.hpp"
#include "library/math/device_math.hpp"

namespace plimsoll::detail {

[[nodiscard]] CheckedMatrix checked_matrix(const math::Matrix& m, const MatrixArrays& arrays,
                                           bool must_ascend);

/// The checks of one operation's data, and what they have shown so far. Its calls come one at a time.
class DataChecks {
 public:
  /// Whether the operation has indices, a diagonal or the places of zeros to check.
  [[nodiscard]] static bool are_needed(const math::Description& description) noexcept;

  DataChecks(DeviceCore& device, const DeviceMath& device_math, const math::Description& description);
  DataChecks(const DataChecks&) = delete;
  DataChecks& operator=(const DataChecks&) = delete;
  /// Prints an error that is waiting, as a program that never waits through Plimsoll would not hear of it.
  ~DataChecks();

  /// Throws what an earlier run on the stream has found.
  void raise_earlier(NativeStream stream) { reports_->raise(stream, true); }
  /// True once after any run on the device has been found to be stopped. What it was to make is then missing.
  [[nodiscard]] bool has_new_errors() noexcept;

  /// How much of the data is known to be sound. It is `everything` if there is nothing left to check.
  [[nodiscard]] Kept passed(const MatrixSource& source) noexcept;
  /// A solve with another matrix than before throws by itself, if its stream catches up in a moment.
  [[nodiscard]] bool is_worth_awaiting(const MatrixSource& source, const Call& call);

  // Each needs the call's scan result.
  /// Checks, waits, and throws what is wrong. A stage before the run stops at the first operand that is
  /// unsorted and not marked so, and returns it.
  Unsorted await(const MatrixSource& source, const Call& call, Stage stage);
  /// Queues the scan, what `work` queues, and the conclusion.
  void around(const MatrixSource& source, const Call& call, const std::function<void()>& work);

  void forget() noexcept { passed_ = queued_ = met_ = {}; }
  void forget_values() noexcept;
  void stop_awaiting_checks() noexcept { wait_time_left_ = {}; }

 private:
  /// How much of `now` a check of `checked` speaks for.
  [[nodiscard]] Kept covered(const MatrixSource& checked, const MatrixSource& now) const noexcept;
  [[nodiscard]] Check check_for(const Call& call, Stage stage);
  /// Lets the check say that it has passed.
  void ask_for_pass_slot(Check& check, const MatrixSource& source) noexcept;

  const DeviceMath& device_math_;
  const math::Description& description_;
  std::shared_ptr<CheckReports> reports_;
  PassSlot& pass_slot_;
  std::uint64_t error_count_;
  std::optional<NativeStream> last_stream_;

  MatrixSource passed_;
  /// What the checks with this number look at.
  MatrixSource queued_;
  std::uint64_t check_number_ = 0;
  /// Of the patterns that were counted.
  std::uint32_t fingerprint_ = 0;

  MatrixSource met_;
  /// For the operation's whole life, so that neither a held stream nor a loop of new matrices is kept
  /// waiting.
  std::chrono::nanoseconds wait_time_left_ = std::chrono::milliseconds{100};
};

}  // namespace plimsoll::detail
