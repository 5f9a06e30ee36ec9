
#include <atomic>
#include <mutex>

#include "library/math/sycl/check_steps.hpp"
#include "library/math/sycl/conversion_step.hpp"
#include "library/math/sycl/dense_kernels.hpp"
#include "library/math/sycl/plans.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

Words words_of(math::Scalar scalar, const math::Matrix& shape, void* values) {
  const auto words = static_cast<std::int64_t>(bytes_of(scalar) / sizeof(std::uint32_t));
  return {{static_cast<std::uint32_t*>(values), row_step(shape) * words, column_step(shape) * words},
          shape.rows,
          shape.columns,
          words};
}

class SyclBackend final : public Backend {
 public:
  explicit SyclBackend(BackendServices& services) : target_{services} {}

  std::unique_ptr<Plan> plan(const math::Description& d, bool use_once) override {
    auto made = std::make_unique<ChainedPlan>(target_);
    sycl_runtime::checked("set an operation up", [&] { add_algorithms(*made, d, use_once); });
    return made->algorithms().empty() ? nullptr : std::move(made);
  }

  void scale(math::Scalar scalar, const math::Matrix& c, const Call& call) override {
    if (call.beta != 0.0) require(scalar);
    Chain::of(driver(), call,
              [&](Chain& chain) { scale_matrix(chain, target_, scalar, c, call.c.values, call.beta); });
  }

  void swap_rows(math::Scalar scalar, const math::Matrix& b, math::Direction direction,
                 const Call& call) override {
    const SwapRows kernel{words_of(scalar, b, call.b.values), static_cast<const std::int64_t*>(call.pivots),
                          direction == math::Direction::forward};
    const Grid grid = target_.is_cpu ? target_.parts(b.rows * b.columns) : target_.items(b.columns);
    Chain::of(driver(), call, [&](Chain& chain) { chain.launch(grid, kernel); });
  }

  void transpose_square(math::Scalar scalar, const math::Matrix& a, const Call& call) override {
    const TransposeSquare kernel{words_of(scalar, a, call.a.values)};
    Chain::of(driver(), call, [&](Chain& chain) { chain.launch(target_.items(a.rows * a.rows), kernel); });
  }

  void convert(const Conversion& conversion, const Call& call) override {
    const Grid grid = target_.is_cpu ? target_.parts(conversion.work() / 2)
                                     : target_.items(conversion.threads(target_.group_size));
    with_types(conversion.scalar, conversion.index, [&]<class T, class I>(T, I) {
      const Convert<T, I> kernel{conversion, number_from<T>(call.alpha)};
      Chain::of(driver(), call, [&](Chain& chain) { chain.launch(grid, kernel); });
    });
  }

  void require(math::Scalar scalar) const override {
    if (is_double(scalar) && !target_.has_double) {
      fail(ErrorCode::unsupported, "double precision is not supported on this device, {}: use float",
           driver().info().name);
    }
  }

  void scan(const Check& check, const Call& call) override {
    const int lanes =
        target_.is_cpu ? 1 : target_.lanes_for(check.a.nonzeros, std::max<std::int64_t>(check.a.rows, 1));
    const Grid grid = grid_for(check.work() / 2);
    Chain::of(driver(), call, [&](Chain& chain) {
      if (grid.groups != 1) chain.clear(check.scan_result, sizeof(ScanResult));
      chain.launch(grid, Scan{check, lanes}, nullptr);
    });
  }

  void conclude(const Check& check, const Call& call) override {
    // It has work only after a flaw, so a small grid is best.
    const Grid grid = target_.is_cpu ? Grid{} : grid_for(check.output.lines * check.output.line_words / 1024);
    Chain::of(driver(), call, [&](Chain& chain) { chain.launch(grid, Conclude{check}, nullptr); });
  }

  [[nodiscard]] bool takes_events() const noexcept override { return true; }

  [[nodiscard]] void* last_event(const Call& call) const override {
    return &static_cast<Events*>(call.events)->back();
  }

  void await_events(const Call& call) override {
    if (call.events != nullptr) Chain::of(driver(), call, [](Chain& chain) { chain.wait(); });
  }

 private:
  [[nodiscard]] Driver& driver() const noexcept { return target_.services.driver(); }

  [[nodiscard]] Grid grid_for(std::int64_t work) const {
    if (target_.is_cpu) return target_.parts(work);
    return target_.groups(std::min<std::int64_t>(divide_up(work, 4 * target_.group_size), 4096));
  }

  void add_algorithms(ChainedPlan& made, const math::Description& d, bool use_once) const {
    using enum math::Kind;
    switch (d.kind) {
      case gemv_batch:
      case symv_batch: return plan_batch(made, target_, d);
      case spmv:
      case spmm: return plan_product(made, target_, d);
      case sptrsv:
      case sptrsm: return plan_solve(made, target_, d, use_once);
      case spgemm: return plan_spgemm(made, target_, d);
      case spadd: return plan_spadd(made, target_, d);
      case sptranspose: return plan_transpose(made, target_, d);
      default: return add_vendor_algorithms(made, d);
    }
  }

  void add_vendor_algorithms([[maybe_unused]] ChainedPlan& made,
                             [[maybe_unused]] const math::Description& d) const {
    const DeviceInfo& info = driver().info();
    const sycl::backend backend = target_.default_queue().get_backend();
    if (backend != sycl::backend::opencl && backend != sycl::backend::ext_oneapi_level_zero) {
      fail(ErrorCode::unsupported,
           "dense operations and FFTs on {} need oneMKL, which does not run on {}. The sparse and batched "
           "operations do{}",
           info.name, info.product, target_.is_nvidia ? ", and the card's CUDA device has all of them" : "");
    }
#ifdef PLIMSOLL_HAS_MKL
    switch (d.kind) {
      case math::Kind::lu:
      case math::Kind::cholesky: return plan_factorisation(made, target_, d);
      case math::Kind::fft: return plan_fft(made, target_, d);
      default: return plan_blas(made, target_, d);
    }
#else
    fail(ErrorCode::unsupported,
         "dense operations and FFTs on {} need oneMKL, which this build lacks: see PLIMSOLL_MKL_ROOT. The "
         "sparse and batched operations do not",
         info.name);
#endif
  }

  SyclDevice target_;
};

/// The module has its own copy of sycl_runtime, which must be told of forks and of the exit.
void watch_process() {
  static std::atomic<bool> is_child{false};
  os::on_fork(nullptr, nullptr, [] { is_child = true; });
  sycl_runtime::watch_forks([] { return is_child.load(std::memory_order_relaxed); });
  sycl_runtime::watch_exit();
}

}  // namespace

SyclDevice::SyclDevice(BackendServices& home) : services{home} {
  const sycl::device device = default_queue().get_device();
  is_cpu = device.is_cpu();
  is_nvidia = device.get_backend() == sycl::backend::ext_oneapi_cuda;
  if (!has_kernels_for(device)) {
    const DeviceInfo& info = services.driver().info();
    fail(ErrorCode::unsupported, "math is not supported on {}: this build has no kernels for {}{}", info.name,
         info.product, is_nvidia ? ". See PLIMSOLL_SYCL_NVIDIA_TARGET" : "");
  }
  has_double = device.has(sycl::aspect::fp64);
  has_wide_atomics = device.has(sycl::aspect::atomic64);
  units = device.get_info<sycl::info::device::max_compute_units>();
  const std::size_t largest_group = device.get_info<sycl::info::device::max_work_group_size>();
  const auto at_most = [&](std::size_t wished) {
    return static_cast<std::int64_t>(std::bit_floor(std::min(largest_group, wished)));
  };
  group_size = at_most(usual_group_size);
  // Intel's GPUs allow a kernel fewer items than the device names if it needs many registers. A processor
  // runs the items in turn, so more would only add to the cost of each barrier.
  long_group_size = at_most(is_nvidia ? largest_group_size : (is_cpu ? 16 : 256));
  const std::size_t least_sub_group =
      std::ranges::min(device.get_info<sycl::info::device::sub_group_sizes>());
  sure_lanes = static_cast<int>(at_most(std::min<std::size_t>(least_sub_group, 32)));
}

void scale_matrix(Chain& chain, const SyclDevice& target, math::Scalar scalar, math::Matrix shape,
                  void* values, std::complex<double> factor) {
  if (is_row_major(shape)) shape = flipped(shape);
  if (factor == 0.0) {
    // The core also clears integers in this way, on devices that may have no doubles.
    const auto floats = static_cast<std::int64_t>(bytes_of(scalar) / sizeof(float));
    shape.rows *= floats;
    shape.leading *= floats;
    scalar = math::Scalar::float32;
  }
  with_type(scalar, [&]<class T>(T) {
    chain.launch(
        target.items(shape.rows * shape.columns),
        Scale<T>{static_cast<T*>(values), shape.rows, shape.columns, shape.leading, number_from<T>(factor)});
  });
}

}  // namespace plimsoll::detail::sycl_math

const char* plimsoll_module_version() noexcept { return PLIMSOLL_VERSION; }

plimsoll::detail::Backend* plimsoll_math_start(plimsoll::detail::BackendServices* services) {
  using namespace plimsoll::detail;
  static std::once_flag is_watched;
  std::call_once(is_watched, sycl_math::watch_process);
  return sycl_runtime::checked("start its math", [&] { return new sycl_math::SyclBackend{*services}; });
}
