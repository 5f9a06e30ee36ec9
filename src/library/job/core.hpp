#pragma once

#include <array>
#include <map>
#include <optional>
#include <plimsoll/job.hpp>
#include <string>
#include <vector>

#include "library/driver/driver.hpp"
#include "library/job/routine.hpp"
#include "library/job/schedule.hpp"
#include "library/math/signature.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail::job {

struct ArrayRecord {
  std::string name;
  Role role = Role::temporary;
  std::size_t bytes = 0;
  Element element = Element::unknown;
  bool is_const = false;
  /// The caller's, or in the arena once that is reserved.
  Address address = 0;
  std::size_t offset = 0;

  std::vector<Moment> uses{};
  std::size_t writer_count = 0;
  Moment last_writer = 0;
  /// The offsets at which it holds the columns of a sparse result, and the routines that count those.
  std::map<std::size_t, std::size_t> results{};
  /// It has the row offsets or the columns of a sparse result.
  bool holds_result = false;
  /// Rises whenever the contents may have changed.
  std::uint64_t version = 0;

  [[nodiscard]] bool outlasts_runs() const noexcept { return role == Role::kept || role == Role::external; }
};

/// Some or all of an array.
struct Slice {
  std::size_t array = 0;
  std::size_t offset = 0;
  std::size_t bytes = 0;

  friend bool operator==(const Slice&, const Slice&) = default;
};

using Operands = std::array<std::optional<Slice>, slot_count>;

/// A routine and what ties it to the job.
struct RoutineRecord {
  Routine routine;
  /// The arrays that its state and its checks derive from. The pattern of its own result is among the first.
  std::vector<std::size_t> patterns{};
  std::vector<std::size_t> values{};
  /// The routines whose results are its `a` and `b`.
  std::array<std::optional<std::size_t>, 2> sources{};
  std::vector<Moment> steps{};
  std::size_t state_offset = 0;
  std::size_t state_bytes = 0;
};

struct MathCall {
  std::size_t routine = 0;
  std::optional<std::complex<double>> alpha{};
  std::optional<std::complex<double>> beta{};
  Operands operands{};
  /// The nonzeros that a sparse result has room for.
  std::int64_t capacity = 0;
};

struct StepRecord {
  /// Such as "step 3 (spmv)".
  std::string name;
  std::vector<Slice> reads{};
  std::vector<Slice> writes{};
  std::size_t scratch_bytes = 0;
  std::size_t scratch_offset = 0;
  /// It has one of these two.
  JobKernel kernel{};
  std::unique_ptr<MathCall> call{};

  std::vector<Moment> waits{};
  /// Null unless another stream waits for it.
  std::shared_ptr<Fence> end{};
};

/// What a Job holds. Its members are in declarations.cpp, math_steps.cpp, planning.cpp and running.cpp.
class Core {
 public:
  explicit Core(Device device);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  [[nodiscard]] bool is_inherited() const noexcept;
  [[nodiscard]] AnyJobArray declare(const Declaration& declaration);
  JobStep add(const Stream& stream, std::string_view name, const JobUses& uses, JobKernel kernel);
  JobStep add(const Stream& stream, const math::Description& description, const JobArguments& arguments,
              const math::Options& options);
  JobStep copy(const Stream& stream, const AnyJobArray& to, const AnyJobArray& from);
  void order(JobStep first, JobStep second);

  JobPlan plan(const JobOptions& options);
  void reserve(const Stream& stream);
  void run(const Stream& stream);

  [[nodiscard]] void* locate(const AnyJobArray& array);
  void changed(const AnyJobArray& array);
  [[nodiscard]] std::int64_t nonzeros(JobStep step) const;

  // For JobContext.
  [[nodiscard]] const Stream& stream_of(std::size_t step) const noexcept {
    return streams_[step_orders_[step].stream];
  }
  [[nodiscard]] void* reach(std::size_t step, const AnyJobArray& array, bool writes) const;
  [[nodiscard]] const StepRecord& step_at(std::size_t step) const noexcept { return steps_[step]; }
  [[nodiscard]] void* in_arena(std::size_t offset) const noexcept { return pointer_to(base_ + offset); }

 private:
  enum class Phase : std::uint8_t { declaring, planned, reserved, running };

  void require_open(std::string_view action) const;
  void refuse_within_step(std::string_view action) const;
  [[nodiscard]] Slice slice_of(const AnyJobArray& array) const;
  [[nodiscard]] std::size_t index_of(JobStep step) const;
  [[nodiscard]] std::string step_name(std::string_view label) const;
  /// Refuses what no step may do.
  void check(const Stream& stream, const StepRecord& step) const;
  JobStep append(const Stream& stream, StepRecord step);

  /// `place` gives the address of each slice.
  [[nodiscard]] math::Arguments arguments_of(const MathCall& call,
                                             const std::function<Address(const Slice&)>& place) const;
  [[nodiscard]] std::size_t routine_for(const Stream& stream, const math::Description& description,
                                        const Operands& operands, const math::Options& options);
  /// Whether the caller can have rewritten an array since the last run, without a word to the job.
  [[nodiscard]] bool may_change_unseen(const RoutineRecord& record, std::size_t array) const noexcept;
  void set_up_routines();
  void run_math(Moment moment);

  /// What reserve takes beyond the arena.
  [[nodiscard]] std::size_t guard_bytes() const;
  void set_home_stream(const Stream& stream);
  void run_step(Moment moment);
  void join() noexcept;

  Device device_;
  std::uint64_t id_;
  Phase phase_ = Phase::declaring;
  std::uint64_t run_count_ = 0;

  std::vector<ArrayRecord> arrays_;
  /// By address, those that have bytes.
  std::map<Address, std::size_t> externals_;
  std::vector<Stream> streams_;
  std::vector<StepRecord> steps_;
  std::vector<StepOrder> step_orders_;
  std::vector<RoutineRecord> routines_;
  std::map<std::pair<std::vector<std::uint64_t>, std::string>, std::size_t> shared_routines_;

  std::size_t arena_bytes_ = 0;
  Arena arena_;
  Address base_ = 0;
  /// Between runs, all uses of the arena are in the order of this stream.
  Stream home_;
  std::shared_ptr<Fence> join_fence_;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::invalid_argument, format, std::forward<Args>(args)...);
}

/// Calls `work`, and puts the step's name before the message of any Error.
template <class Work>
void naming(const StepRecord& step, Work work) {
  try {
    work();
  } catch (const Error& error) {
    // An operation begins its messages with its own name, which is usually the step's too.
    std::string_view message = error.what();
    const std::size_t colon = message.find(": ");
    if (colon != std::string_view::npos && step.name.ends_with(fmt::format("({})", message.substr(0, colon))))
      message.remove_prefix(colon + 2);
    fail(error.code(), "{}: {}", step.name, message);
  }
}

}  // namespace plimsoll::detail::job
