#include <algorithm>
#include <sstream>

#include "library/math/harness/trial.hpp"

namespace plimsoll::test {
namespace {

class Examiner {
 public:
  Examiner(const Stream& stream, const Sketch& sketch, std::uint64_t seed)
      : stream_{stream}, sketch_{sketch}, seed_{seed} {}

  std::vector<Finding> run() {
    attempt("set-up", [&] {
      math::Operation operation{device_, sketch_.description};
      try_each(operation);
      if (problem_.nonzeros) {
        trial_.load(problem_);
        step_ = "inspect";
        operation.inspect(stream_, trial_.arguments());
        if (!trial_.is_untouched()) note("\n  it wrote to the operands");
        try_each(operation);
      }
      if (tried_.empty()) note("\n  every algorithm needs more than a test can spare");
    });
    const bool is_small = problem_.nonzeros.value_or(0) + sketch_.description.a.nonzeros < 5000;
    if (sketch_.description.a.is_sparse && is_small) attempt("used once", [&] { use_once(); });
    return std::move(findings_);
  }

 private:
  void attempt(const std::string& algorithm, const std::function<void()>& work) {
    algorithm_ = algorithm;
    step_ = "choosing";
    try {
      work();
    } catch (const std::exception& error) {
      note(std::string{"\n  it threw: "} + error.what());
    }
  }

  void note(const std::string& fault) {
    if (fault.empty()) return;
    std::ostringstream text;
    text << describe(sketch_) << "; seed " << seed_;
    if (loaded_->alpha) text << ", alpha " << *loaded_->alpha;
    if (loaded_->beta) text << ", beta " << *loaded_->beta;
    text << "\n  algorithm " << algorithm_ << " (scratch " << needs_.scratch_bytes << ", state "
         << needs_.state_bytes << "), " << step_ << ":" << fault;
    findings_.push_back({algorithm_, text.str()});
  }

  /// Bounds that come from dimensions alone can be huge.
  [[nodiscard]] bool can_spare(const math::Needs& needs) const {
    const std::size_t bytes = needs.scratch_bytes + needs.state_bytes;
    return bytes <= (device_.info().is_gpu ? 16_GiB : 512_MiB) && device_.would_fit(bytes);
  }

  void try_each(math::Operation& operation) {
    for (const math::Needs& needs : operation.algorithms()) {
      const auto key = std::tuple{needs.algorithm, needs.scratch_bytes, needs.state_bytes};
      if (std::ranges::count(tried_, key) != 0 || !can_spare(needs)) continue;
      tried_.push_back(key);
      attempt(needs.algorithm, [&] {
        operation.choose({.algorithm = needs.algorithm, .reuses_columns = true, .assumes_unchanged = true});
        try_chosen(operation);
      });
    }
  }

  void try_chosen(math::Operation& operation) {
    needs_ = operation.needs();
    const GuardedWorkspace memory{stream_, needs_};
    const math::Workspace& workspace = memory.workspace();
    trial_.load(*(loaded_ = &problem_));
    if (!holds("first run", memory, [&] { trial_.run(operation, workspace); })) return;
    if (sketch_.has_values || (needs_.state_bytes == 0 && !problem_.nonzeros)) return;

    const auto again = [&](const char* step, const Problem& problem) {
      memory.spoil_scratch();
      trial_.load_values(*(loaded_ = &problem));
      return holds(step, memory, [&] { operation.run(stream_, trial_.arguments(), workspace); });
    };
    if (!problem_.nonzeros && !again("second run, on kept state", problem_)) return;
    if (!problem_.nonzeros) operation.values_changed();
    again("run with new values", with_new_values());
  }

  const Problem& with_new_values() {
    if (!other_) other_ = pose(sketch_, ~seed_);
    return *other_;
  }

  bool holds(const char* step, const GuardedWorkspace& memory, const std::function<void()>& work) {
    step_ = step;
    device_.reset_peaks();
    const std::size_t live_bytes = device_.statistics().live_bytes;
    work();
    const Statistics after = device_.statistics();
    std::string fault = trial_.fault() + memory.fault();
    if (after.live_bytes != live_bytes || after.peak_live_bytes > live_bytes) {
      fault += "\n  the heap's live bytes went from " + std::to_string(live_bytes) + " by " +
               std::to_string(after.peak_live_bytes) + " to " + std::to_string(after.live_bytes);
    }
    note(fault);
    return fault.empty();
  }

  void use_once() {
    math::Operation operation{device_, sketch_.description, {.use_once = true}};
    needs_ = operation.needs();
    algorithm_ = needs_.algorithm + " used once";
    step_ = "run on the heap";
    trial_.load(*(loaded_ = &problem_));
    trial_.run(operation);
    note(trial_.fault() + (operation.state_bytes() != 0 ? "\n  it kept state" : ""));
  }

  const Stream& stream_;
  const Sketch& sketch_;
  std::uint64_t seed_;
  Device device_ = stream_.device();
  Problem problem_ = pose(sketch_, seed_);
  std::optional<Problem> other_;
  const Problem* loaded_ = &problem_;
  Trial trial_{stream_, problem_};

  std::vector<std::tuple<std::string, std::size_t, std::size_t>> tried_;
  std::string algorithm_;
  std::string step_;
  math::Needs needs_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> examine(const Stream& stream, const Sketch& sketch, std::uint64_t seed) {
  return Examiner{stream, sketch, seed}.run();
}

}  // namespace plimsoll::test
