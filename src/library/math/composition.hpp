#pragma once

#include "library/math/device_math.hpp"

// Plans that are made of other plans, and so serve every back end.

namespace plimsoll::detail {

/// The plan of a description in normal form. With `use_once`, only one with stages has state.
[[nodiscard]] std::unique_ptr<Plan> compose(DeviceMath& device_math, const math::Description& description,
                                            bool use_once);

/// The plan of an operation from spmv to spadd in which nothing is CSC, and no dimension is zero.
[[nodiscard]] std::unique_ptr<Plan> csr_plan(DeviceMath& device_math, math::Description description,
                                             bool use_once);
/// The back end's own plan for such an operation.
[[nodiscard]] std::unique_ptr<Plan> backend_csr_plan(Backend& backend, math::Description description,
                                                     bool use_once);

/// Keeps sorted or conjugated copies of the sparse operands that need them, and runs on those. Null if none
/// does.
[[nodiscard]] std::unique_ptr<Plan> with_clean_copies(DeviceMath& device_math, math::Description description,
                                                      bool use_once);

/// Keeps transposed copies of the sparse operands that are transposed, and runs on those.
[[nodiscard]] std::unique_ptr<Plan> with_transposed_copies(DeviceMath& device_math,
                                                           const math::Description& description,
                                                           bool use_once);

// In these nothing is CSC.
[[nodiscard]] std::unique_ptr<Plan> copy_plan(Backend& backend, const math::Description& description);
[[nodiscard]] std::unique_ptr<Plan> sparse_to_dense_plan(Backend& backend,
                                                         const math::Description& description);
[[nodiscard]] std::unique_ptr<Plan> dense_to_sparse_plan(const DeviceMath& device_math,
                                                         const math::Description& description);
/// For symm and hemm, in any layouts.
[[nodiscard]] std::unique_ptr<Plan> mirrored_product_plan(Backend& backend, math::Description description,
                                                          bool use_once);

/// The plan of an operation that has nothing to multiply, or null.
[[nodiscard]] std::unique_ptr<Plan> trivial_plan(Backend& backend, const math::Description& description);

/// A plan of one step without workspace.
class Direct final : public Plan {
 public:
  explicit Direct(std::function<void(const Call&)> step) : step_{std::move(step)} {
    algorithms_.push_back({"direct"});
  }
  void run(std::size_t /*algorithm*/, const Call& call) override { step_(call); }
  std::int64_t count(std::size_t /*algorithm*/, const Call& call) override {
    step_(call);
    return 0;
  }

 private:
  std::function<void(const Call&)> step_;
};

}  // namespace plimsoll::detail
