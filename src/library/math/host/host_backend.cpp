#include "library/driver/host/host_driver.hpp"
#include "library/math/check_reports.hpp"
#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"

namespace plimsoll::detail::host_math {
namespace {

bool is_short_and_sparse(const math::Description& d) {
  using enum math::Kind;
  const bool is_on_vectors = d.kind == spmv || d.kind == sptrsv;
  if (!is_on_vectors && d.kind != spmm && d.kind != sptrsm) return false;
  const std::int64_t sides = is_on_vectors ? 1 : std::max<std::int64_t>(width_of(d.c), 1);
  return std::max({d.a.rows, d.a.columns, d.a.nonzeros}) <= most_short_work / sides;
}

class HostBackend final : public Backend {
 public:
  explicit HostBackend(BackendServices& services) noexcept
      : driver_{services.driver()}, services_{services} {}

  std::unique_ptr<Plan> plan(const math::Description& description, bool /*use_once*/) override {
    using enum math::Kind;
    auto made = std::make_unique<TaskPlan>(driver_);
    switch (description.kind) {
      case gemv_batch:
      case symv_batch: plan_batch(*made, description); break;
      case spmv:
      case spmm:
        if (is_transposed(description.a) || is_mirrored(description.a)) {
          plan_scattering_product(*made, description);
        } else {
          plan_gathering_product(*made, description);
        }
        break;
      case sptrsv:
      case sptrsm: plan_sparse_solve(*made, description); break;
      case spgemm: plan_spgemm(*made, description); break;
      case spadd: plan_spadd(*made, description); break;
      case sptranspose: plan_sptranspose(*made, description); break;
      case fft: plan_fft(*made, description, services_, fft_cache_); break;
      default: plan_dense(*made, description);
    }
    if (is_short_and_sparse(description)) made->allow_runs_at_once();
    return made;
  }

  void scale(math::Scalar scalar, const math::Matrix& c, const Call& call) override {
    driver_.enqueue(call.stream, [=] { scale_matrix(scalar, c, call.c.values, call.beta); });
  }
  void swap_rows(math::Scalar scalar, const math::Matrix& b, math::Direction direction,
                 const Call& call) override {
    driver_.enqueue(call.stream, [=] {
      if (is_stopped(call.scan_result.get())) return;
      exchange_rows(scalar, b, call.b.values, static_cast<const std::int64_t*>(call.pivots), direction);
    });
  }
  void transpose_square(math::Scalar scalar, const math::Matrix& a, const Call& call) override {
    driver_.enqueue(call.stream, [=] { transpose_in_place(scalar, a, call.a.values); });
  }
  void convert(const Conversion& conversion, const Call& call) override {
    driver_.enqueue(call.stream, [=] {
      if (is_stopped(call.scan_result.get())) return;
      const std::size_t threads = threads_for(conversion.work() / 2);
      const std::size_t parts = parts_for(threads);
      parallel_for(parts, threads, [&](std::size_t part, std::size_t /*worker*/) {
        with_types(conversion.scalar, conversion.index, [&]<class T, class I>(T, I) {
          convert_share<T, I>(conversion, number_from<T>(call.alpha),
                              {static_cast<std::int64_t>(part), static_cast<std::int64_t>(parts)});
        });
      });
    });
  }

  void scan(const Check& check, const Call& call) override {
    run_in_order(call, check.work(), [check, scan_result = call.scan_result] {
      const std::size_t threads = threads_for(check.work() / 2);
      const std::size_t parts = parts_for(threads);
      std::mutex mutex;
      *scan_result = {};
      parallel_for(parts, threads, [&](std::size_t part, std::size_t /*worker*/) {
        const ScanResult found =
            scan_share(check, {static_cast<std::int64_t>(part), static_cast<std::int64_t>(parts)});
        const std::lock_guard lock{mutex};
        *scan_result = {std::max(scan_result->flaw, found.flaw),
                        scan_result->fingerprint + found.fingerprint};
      });
    });
  }
  void conclude(const Check& check, const Call& call) override {
    run_in_order(call, check.work(),
                 [check, owned = call.scan_result] { conclude_share<AtomicWords>(check, {}); });
  }
  [[nodiscard]] bool needs_scan_result_in_scratch() const noexcept override { return false; }

 private:
  template <class Task>
  void run_in_order(const Call& call, std::int64_t work, const Task& task) {
    if (work > most_short_work || !run_if_idle(driver_, call.stream, std::cref(task)))
      driver_.enqueue(call.stream, task);
  }

  Driver& driver_;
  BackendServices& services_;
  FftCache fft_cache_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(BackendServices& services) {
  return std::make_unique<HostBackend>(services);
}

}  // namespace plimsoll::detail::host_math
