#include <algorithm>

#include "library/math/composition.hpp"
#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

/// The transposed copy of one operand, in the state.
struct TransposedCopy {
  MatrixArrays Call::* operand;
  std::unique_ptr<Plan> plan;
  std::array<std::size_t, 3> offsets;

  /// The fastest algorithm, or the one with the least scratch.
  [[nodiscard]] std::size_t algorithm(bool is_lean) const {
    const auto& all = plan->algorithms();
    const auto leanest = std::ranges::min_element(all, {}, &math::Needs::scratch_bytes);
    return is_lean ? static_cast<std::size_t>(leanest - all.begin()) : 0;
  }
};

class TransposedCopies final : public Plan {
 public:
  TransposedCopies(DeviceMath& device_math, math::Description description, bool use_once) {
    WorkspaceLayout state;
    for (const auto& [shape, operand] :
         {std::pair{&description.a, &Call::a}, std::pair{&description.b, &Call::b}}) {
      if (!shape->is_sparse || !is_transposed(*shape)) continue;
      const math::Description transposition =
          normal_form({math::Kind::sptranspose, description.scalar,
                       shape->with(math::Structure::general, shape->triangle)});
      *shape = transposition.c.with(shape->structure, opposite(shape->triangle));
      copies_.push_back({operand,
                         compose(device_math, transposition, true),
                         {state.add(bytes_of(shape->index, shape->rows + 1)),
                          state.add(bytes_of(shape->index, shape->nonzeros)),
                          state.add(bytes_of(description.scalar, shape->nonzeros))}});
    }
    copies_bytes_ = state.bytes();
    inner_ = backend_csr_plan(device_math.backend(), description, use_once);
    // Later runs are as fast either way, so a copy that lasts is not worth more scratch than its own size.
    const bool prefers_lean =
        !use_once && scratch_bytes(false) > std::max(copies_bytes_, scratch_bytes(true));
    for (std::size_t inner = 0; inner < inner_->algorithms().size(); ++inner) {
      add_algorithm(inner, prefers_lean);
      if (scratch_bytes(false) > std::max(scratch_bytes(true), inner_->algorithms()[inner].scratch_bytes)) {
        add_algorithm(inner, !prefers_lean);
      }
    }
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return inner_->traits_of(choices_[algorithm].inner);
  }

  void run(std::size_t algorithm, const Call& call) override {
    inner_->run(choices_[algorithm].inner, on_copies(algorithm, call));
  }
  std::int64_t count(std::size_t algorithm, const Call& call) override {
    return inner_->count(choices_[algorithm].inner, on_copies(algorithm, call));
  }

 private:
  struct Choice {
    std::size_t inner;
    bool is_lean;
  };

  [[nodiscard]] std::size_t inner_offset() const noexcept {
    return align_up(copies_bytes_, workspace_alignment);
  }

  /// Of making the copies.
  [[nodiscard]] std::size_t scratch_bytes(bool is_lean) const {
    std::size_t bytes = 0;
    for (const TransposedCopy& copy : copies_) {
      bytes = std::max(bytes, copy.plan->algorithms()[copy.algorithm(is_lean)].scratch_bytes);
    }
    return bytes;
  }

  void add_algorithm(std::size_t inner, bool is_lean) {
    math::Needs needs = inner_->algorithms()[inner];
    needs.algorithm += is_lean ? "_on_lean_copy" : "_on_copy";
    needs.state_bytes = needs.state_bytes == 0 ? copies_bytes_ : inner_offset() + needs.state_bytes;
    needs.scratch_bytes = std::max(needs.scratch_bytes, scratch_bytes(is_lean));
    algorithms_.push_back(std::move(needs));
    choices_.push_back({inner, is_lean});
  }

  /// Brings the copies up to date, and returns the call that uses them.
  [[nodiscard]] Call on_copies(std::size_t algorithm, const Call& call) const {
    Call inner = call;
    inner.state = call.state + inner_offset();
    for (const TransposedCopy& copy : copies_) {
      inner.*copy.operand = {call.state + copy.offsets[0], call.state + copy.offsets[1],
                             call.state + copy.offsets[2], (call.*copy.operand).base};
      if (call.kept == Kept::everything) continue;
      copy.plan->run(copy.algorithm(choices_[algorithm].is_lean), {.stream = call.stream,
                                                                   .a = call.*copy.operand,
                                                                   .c = inner.*copy.operand,
                                                                   .scratch = call.scratch,
                                                                   .scan_result = call.scan_result,
                                                                   .events = call.events,
                                                                   .is_in_order = call.is_in_order});
    }
    return inner;
  }

  std::vector<TransposedCopy> copies_;
  std::size_t copies_bytes_ = 0;
  std::unique_ptr<Plan> inner_;
  std::vector<Choice> choices_;
};

}  // namespace

std::unique_ptr<Plan> with_transposed_copies(DeviceMath& device_math, const math::Description& description,
                                             bool use_once) {
  return std::make_unique<TransposedCopies>(device_math, description, use_once);
}

}  // namespace plimsoll::detail
