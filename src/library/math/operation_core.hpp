#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "library/buffer/uses.hpp"
#include "library/math/binding.hpp"
#include "library/math/data_checks.hpp"
#include "library/math/device_math.hpp"
#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// What a math::Operation holds: its plan, the choice among its algorithms, and its state. Thread-safe.
class OperationCore {
 public:
  OperationCore(const Device& device, const math::Description& description, const math::Options& options);
  OperationCore(const OperationCore&) = delete;
  OperationCore& operator=(const OperationCore&) = delete;
  ~OperationCore();

  [[nodiscard]] bool is_inherited() const noexcept { return device_->is_inherited(); }
  [[nodiscard]] bool takes_events() const noexcept { return device_math_->backend().takes_events(); }
  /// In normal form.
  [[nodiscard]] const math::Description& description() const noexcept { return description_; }
  [[nodiscard]] math::Needs needs();
  [[nodiscard]] std::vector<math::Needs> algorithms();
  void choose(const math::Options& options);

  void inspect(const Stream& stream, const math::Arguments& arguments);
  [[nodiscard]] std::int64_t count(const Stream& stream, const math::Arguments& arguments,
                                   const math::Workspace& workspace);
  void run(const Stream& stream, const math::Arguments& arguments, const math::Workspace& workspace,
           void* events);

  [[nodiscard]] std::size_t state_bytes();
  void values_changed();
  void drop_state();
  /// By default a solve waits a moment for its first check. After this it does not.
  void stop_awaiting_checks();

 private:
  /// Options that own their texts.
  struct OwnedOptions {
    math::Options options;
    std::string algorithm;
    std::string scratch_label;
    std::string state_label;
  };

  /// What a count holds for.
  using Pattern = std::array<ArrayIdentity, 5>;

  class Scratch;
  class Lock;
  /// What the steps of one call share.
  struct Run;

  [[nodiscard]] DeviceStream device_stream_of(const Stream& stream) const;
  [[nodiscard]] const math::Needs& chosen() const noexcept { return needs_[chosen_]; }
  /// Those of the plan, with room for the scan result of a check.
  [[nodiscard]] std::vector<math::Needs> needs_of(const Plan& plan, const math::Options& options) const;
  [[nodiscard]] std::size_t pick(const std::vector<math::Needs>& all, const OwnedOptions& requested) const;
  /// Moves on to the next algorithm that needs less.
  bool step_down();
  void require_stages(std::string_view stage) const;
  /// Marks an operand as unsorted, and chooses again. If it throws, nothing has changed.
  void add_sorted_copy(Unsorted operand, const math::Workspace& workspace);

  [[nodiscard]] MatrixSource source_of(const Binding& binding) const noexcept;
  [[nodiscard]] static Pattern pattern_of(const Binding& binding) noexcept;
  [[nodiscard]] bool has_checks() const noexcept {
    return requested_.options.checks != math::Checks::none && checks_;
  }

  // operation_workspace.cpp
  /// Goes back to the wanted algorithm after a shortage, and refuses memory that does not suit the chosen
  /// one.
  void accept_workspace(const Run& run, bool may_step_down);
  /// Gives the call so many bytes for its algorithm, and a scan result if its data must be checked.
  void take_scratch(Run& run, std::size_t bytes);
  void take_state(const Run& run);
  /// Takes what the caller has not given of the chosen algorithm's workspace, or else of a leaner one's.
  void provide_workspace(Run& run, bool may_step_down);
  /// The same for the fastest algorithm of `once_` that needs no more than the chosen one. It returns that.
  [[nodiscard]] std::optional<std::size_t> provide_workspace_for_one_use(Run& run);

  /// The state is used only as a whole.
  [[nodiscard]] static ByteInterval whole_state() { return {0, 1}; }
  /// What the state derives from.
  [[nodiscard]] MatrixSource state_source(const Run& run) const noexcept;
  [[nodiscard]] Intent intent_for_state(Kept kept) const;
  /// Whether the chosen algorithm's state would be made for this run alone, or is busy on another stream.
  [[nodiscard]] bool is_better_without_state(const Run& run);
  /// Queues an algorithm with the check of its data, in order with the other users of the state.
  void launch(Run& run, Plan& plan, std::size_t algorithm);
  /// Calls `work` in order with the other users of the state, if the call has it.
  template <class Work>
  void with_state(const Run& run, Work work);
  void forget_data() noexcept;
  void forget_state() noexcept;

  std::shared_ptr<DeviceCore> device_;
  math::Description description_;
  std::shared_ptr<DeviceMath> device_math_;

  std::mutex mutex_;
  Signature signature_;
  OwnedOptions requested_;
  std::unique_ptr<Plan> plan_;
  std::vector<math::Needs> needs_;
  /// The same operation for one use, which keeps no state. It is made when it is first needed.
  std::unique_ptr<Plan> once_;
  /// Null if the operation has nothing to check.
  std::unique_ptr<DataChecks> checks_;
  /// They differ after a shortage.
  std::size_t wanted_ = 0;
  std::size_t chosen_ = 0;

  std::byte* state_ = nullptr;
  bool owns_state_ = false;
  Uses state_uses_;
  MatrixSource of_state_;
  /// The caller's state, if a graph uses it as scratch and so may overwrite it at any time.
  const std::byte* state_of_graph_ = nullptr;
  std::optional<MatrixSource> of_last_run_;
  /// With stages.
  std::optional<std::int64_t> nonzeros_;
  Pattern counted_{};
  bool awaits_run_ = false;
  void* written_columns_ = nullptr;
};

}  // namespace plimsoll::detail
