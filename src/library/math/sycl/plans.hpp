#pragma once

#include <algorithm>
#include <bit>

#include "library/math/sycl/chain.hpp"

namespace plimsoll::detail::sycl_math {

/// One device, and how to spread work over it.
class SyclDevice {
 public:
  explicit SyclDevice(BackendServices& home);

  [[nodiscard]] sycl::queue& default_queue() const {
    return *static_cast<sycl::queue*>(services.driver().default_stream());
  }

  /// How many of `most` parts are worth their start, for about `work` multiplications on a processor.
  [[nodiscard]] static std::int64_t parts_for(std::int64_t work, std::int64_t most) {
    return std::clamp<std::int64_t>(work / 32768, 1, std::max<std::int64_t>(most, 1));
  }
  /// Several parts for each core, which evens out their times.
  [[nodiscard]] Grid parts(std::int64_t work) const { return {parts_for(work, 8 * units), 1}; }

  /// Kernels stride over what is beyond the grid.
  [[nodiscard]] Grid groups(std::int64_t count) const {
    return {std::clamp<std::int64_t>(count, 1, is_cpu ? 16 * units : 1 << 20), group_size};
  }
  [[nodiscard]] Grid items(std::int64_t count) const { return groups(divide_up(count, group_size)); }

  /// The size of a team for rows of this length on average.
  [[nodiscard]] int lanes_for(std::int64_t entries, std::int64_t rows) const {
    const std::int64_t wished =
        std::clamp<std::int64_t>(divide_up(entries / 2, rows), 1, std::min<std::int64_t>(group_size, 32));
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(wished)));
  }

  [[nodiscard]] bool has_atomics(std::size_t bytes) const { return bytes <= 4 || has_wide_atomics; }

  BackendServices& services;
  bool is_cpu;
  bool is_nvidia;
  bool has_double;
  bool has_wide_atomics;
  std::int64_t units;
  std::int64_t group_size;
  /// For kernels in which a whole work-group shares a long row.
  std::int64_t long_group_size;
  /// A team of this size fits the sub-group of every kernel.
  int sure_lanes;
};

/// A plan whose algorithms are functions.
class ChainedPlan : public Plan {
 public:
  using Run = std::function<void(Chain&, const Call&)>;
  using Count = std::function<std::int64_t(Chain&, const Call&)>;

  explicit ChainedPlan(const SyclDevice& target) noexcept : target_{target} {}

  /// It is the slowest so far, unless it `is_best`.
  void add(math::Needs needs, Run run, bool is_best = false, Count count = {}, Traits traits = {}) {
    algorithms_.insert(is_best ? algorithms_.begin() : algorithms_.end(), std::move(needs));
    implementations_.insert(is_best ? implementations_.begin() : implementations_.end(),
                            {std::move(run), std::move(count), traits});
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return implementations_[algorithm].traits;
  }

  void run(std::size_t algorithm, const Call& call) override {
    Chain::of(target_.services.driver(), call,
              [&](Chain& chain) { implementations_[algorithm].run(chain, call); });
  }

  std::int64_t count(std::size_t algorithm, const Call& call) override {
    std::int64_t nonzeros = 0;
    Chain::of(target_.services.driver(), call,
              [&](Chain& chain) { nonzeros = implementations_[algorithm].count(chain, call); });
    return nonzeros;
  }

 private:
  struct Algorithm {
    Run run;
    Count count;
    Traits traits;
  };

  const SyclDevice& target_;
  std::vector<Algorithm> implementations_;
};

// Each adds the algorithms of some kinds of operation. They refer to the device, and copy the rest.
void plan_batch(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
void plan_product(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
void plan_solve(ChainedPlan& plan, const SyclDevice& target, const math::Description& d, bool use_once);
void plan_spgemm(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
void plan_spadd(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
void plan_transpose(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
// These need oneMKL.
void plan_blas(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
void plan_factorisation(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);
void plan_fft(ChainedPlan& plan, const SyclDevice& target, const math::Description& d);

void scale_matrix(Chain& chain, const SyclDevice& target, math::Scalar scalar, math::Matrix shape,
                  void* values, std::complex<double> factor);

}  // namespace plimsoll::detail::sycl_math
