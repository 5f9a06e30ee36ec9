#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "math/binding.hpp"
#include "math/workshop.hpp"
#include "transfer/track.hpp"

namespace plimsoll::detail {

/// What a math::Operation holds: its plan, the choice among its algorithms, and its state. Thread-safe.
class OperationCore {
 public:
  OperationCore(const Device& device, const math::Description& description, const math::Options& options);
  OperationCore(const OperationCore&) = delete;
  OperationCore& operator=(const OperationCore&) = delete;
  ~OperationCore();

  [[nodiscard]] bool is_inherited() const noexcept { return device_->is_inherited(); }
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

 private:
  /// Options that own their texts.
  struct Wishes {
    math::Options options;
    std::string algorithm;
    std::string scratch_label;
    std::string state_label;
  };

  /// The arrays that something was derived from.
  struct Source {
    std::array<ArrayIdentity, 5> pattern{};
    std::array<ArrayIdentity, 2> values{};
    Kept kept = Kept::nothing;
  };

  /// What a count holds for.
  using Pattern = std::array<ArrayIdentity, 5>;

  class Scratch;
  class Turn;

  [[nodiscard]] Track track_of(const Stream& stream) const;
  [[nodiscard]] const math::Needs& chosen() const noexcept { return plan_->algorithms()[chosen_]; }
  [[nodiscard]] std::size_t pick(const Plan& plan, const Wishes& wishes) const;
  /// Moves on to the next algorithm that needs less.
  bool economise();
  void require_stages(std::string_view stage) const;

  [[nodiscard]] Source source_of(const Binding& binding) const noexcept;
  [[nodiscard]] static Pattern pattern_of(const Binding& binding) noexcept;
  [[nodiscard]] static Kept compare(const Source& before, const Source& now) noexcept;
  void check(const Track& track, Binding& binding);
  /// Takes the chosen algorithm's workspace.
  void take_workspace(const Track& track, Call& call, const math::Workspace& workspace, Scratch& scratch);
  /// Takes what the caller has not given, and fills the call's workspace in.
  void furnish(const Track& track, Binding& binding, const math::Workspace& workspace, Scratch& scratch,
               bool may_economise);
  /// Calls `work` in order with the other users of the state.
  template <class Work>
  void with_state(const Track& track, const Call& call, Work work);
  void forget_state() noexcept;

  std::shared_ptr<DeviceCore> device_;
  math::Description description_;
  std::shared_ptr<Workshop> workshop_;

  std::mutex mutex_;
  Signature signature_;
  Wishes wishes_;
  std::unique_ptr<Plan> plan_;
  /// They differ after a shortage.
  std::size_t wanted_ = 0;
  std::size_t chosen_ = 0;

  std::byte* state_ = nullptr;
  bool owns_state_ = false;
  Marks state_users_;
  Source of_state_;
  Source checked_;
  /// With stages.
  std::optional<std::int64_t> nonzeros_;
  Pattern counted_{};
  bool awaits_run_ = false;
  void* written_columns_ = nullptr;
};

}  // namespace plimsoll::detail
