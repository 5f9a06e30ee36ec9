// oneMKL cannot be asked what a call will allocate. The bounds here hold for oneMKL 2025.3 on the simulated
// Max, Iris Xe and Arc, where bench_onemkl_operations compares them with what it does.

#include "library/math/sycl/mkl_memory.hpp"

#include <map>
#include <mutex>
#include <oneapi/mkl/blas.hpp>

#include "library/driver/sycl/module/sycl_queue.hpp"
#include "library/math/sycl/mkl_errors.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

/// The products for which oneMKL first packs panels of both factors.
struct Packing {
  bool has_symmetric_factor = false;
  bool has_large_result = false;
  std::size_t most_bytes = 0;
};

Packing packing_on(const sycl::device& device) {
  namespace experimental = sycl::ext::oneapi::experimental;
  using enum experimental::architecture;
  auto card = unknown;
  // DPC++ throws for a card that is newer than itself.
  attempt([&] { card = device.get_info<experimental::info::device::architecture>(); });
  // Intel's cards are numbered by their generations.
  if (card < intel_gpu_bdw || card >= intel_gpu_bmg_g21 || card == intel_gpu_pvc || card == intel_gpu_pvc_vg)
    return {};
  return card < intel_gpu_acm_g10 ? Packing{true, true, 96 * mebibyte} : Packing{true, false, 192 * mebibyte};
}

std::size_t panel_bytes(math::Scalar scalar, std::int64_t rows, std::int64_t columns, std::int64_t depth,
                        std::size_t most_bytes) {
  const auto padded = [](std::int64_t count) {
    const std::int64_t step = count > 1024 ? 256 : 128;
    return std::min<std::int64_t>(divide_up(count, step) * step, 1 << 20);
  };
  return std::min(bytes_of(scalar, (padded(rows) + padded(columns)) * (padded(depth) + 64)), most_bytes);
}

bool is_product(const math::Description& d) {
  return d.kind == math::Kind::gemm || d.kind == math::Kind::syrk;
}

/// A product of zeros, in a queue of its own. It has the given depth and a result of 32 by 32.
void multiply_zeros(const sycl::queue& like, std::int64_t depth) {
  constexpr std::int64_t side = 32;
  const auto queue = SyclQueue::create({like.get_device(), like.get_context()});
  const auto allocate = [&](std::int64_t count, sycl::usm::alloc kind) {
    std::shared_ptr<float> array{sycl::malloc<float>(static_cast<std::size_t>(count), *queue, kind),
                                 [&](float* memory) { sycl::free(memory, *queue); }};
    if (!array) throw DriverOutOfMemory{"there is no memory with which to start oneMKL"};
    return array;
  };
  const auto zeros = allocate(side * depth, sycl::usm::alloc::host);
  std::fill_n(zeros.get(), side * depth, 0.F);
  // oneMKL uses its pool only for a result that lies on the device.
  const auto result = allocate(side * side, sycl::usm::alloc::device);
  constexpr auto plain = oneapi::mkl::transpose::nontrans;
  oneapi::mkl::blas::column_major::gemm(*queue, plain, plain, side, side, depth, 1.F, zeros.get(), side,
                                        zeros.get(), depth, 0.F, result.get(), side);
  const SyclPlace place{like.get_device(), like.get_context()};
  wait_for(queue->mark(), &place);
}

OnemklLender& lender_of(const SyclDevice& target) { return dynamic_cast<OnemklLender&>(target.services); }

}  // namespace

std::size_t mkl_temporary_bytes(const SyclDevice& target, const math::Description& d) {
  if (target.is_cpu) return 0;
  const Packing packing = packing_on(target.default_queue().get_device());
  const auto panels = [&](std::int64_t rows, std::int64_t columns, std::int64_t depth) {
    return panel_bytes(d.scalar, rows, columns, depth, packing.most_bytes);
  };
  // These hold a partial sum for each group. A product with one element is a dot product too.
  const std::size_t sums_bytes = bytes_of(d.scalar, std::max<std::int64_t>(1024, 2 * target.units));
  constexpr std::int64_t large_result = std::int64_t{2048} * 2048;
  using enum math::Kind;
  switch (d.kind) {
    case dot: return sums_bytes;
    case gemv: return d.a.rows == 1 || d.a.columns == 1 ? sums_bytes : 0;
    case trmv: return align_up(bytes_of(d.scalar, d.a.rows), workspace_alignment);
    // A counter, and a copy of the vector with its gaps.
    case trsv: return workspace_alignment + bytes_of(d.scalar, divide_up(d.a.rows, 256) * 256 * d.x_stride);
    case symm:
    case hemm: return packing.has_symmetric_factor ? panels(d.c.rows, d.c.columns, d.a.rows) : 0;
    case gemm:
    case syrk:
      if (d.c.rows * d.c.columns == 1) return sums_bytes;
      return packing.has_large_result && d.c.rows * d.c.columns > large_result
                 ? panels(d.c.rows, d.c.columns, width_of(d.a))
                 : 0;
    default: return 0;
  }
}

std::size_t prepare_mkl(const SyclDevice& target, const math::Description& d) {
  if (target.is_cpu) return 0;
  set_up_in_heap(target, [] {});  // This throws if oneMKL cannot be redirected.
  struct Prepared {
    bool has_tried_kernels = false;
    std::optional<std::size_t> pool_bytes;
  };
  static std::mutex mutex;
  // What oneMKL has done outlasts the back end.
  static auto& devices = *new std::map<const Driver*, Prepared>;
  const std::lock_guard lock{mutex};
  Prepared& prepared = devices[&target.services.driver()];
  const auto multiply = [&](std::int64_t depth) {
    const auto call = [&] { in_mkl([&] { multiply_zeros(target.default_queue(), depth); }); };
    std::size_t pool_bytes = 0;
    // An operation can do without this, so it fails only for what its own runs lack.
    attempt([&] { pool_bytes = set_up_in_heap(target, call).lasting_bytes; });
    return pool_bytes;
  };
  // oneMKL allocates two buffers to try its kernels out.
  if (!prepared.has_tried_kernels) multiply(32);
  prepared.has_tried_kernels = true;

  // On some cards a deep product is faster with a pool of zeros. A run may not make one, and does without.
  if (!is_product(d) || width_of(d.a) <= 16384) return 0;
  if (!prepared.pool_bytes && target.services.has_room_for(8 * mebibyte))
    prepared.pool_bytes = multiply(131072);
  return prepared.pool_bytes.value_or(0);
}

onemkl::Need set_up_in_heap(const SyclDevice& target, const std::function<void()>& calls) {
  return lender_of(target).lend_to_onemkl({}, calls);
}

void run_in_scratch(const SyclDevice& target, Chain& chain, Range scratch,
                    const std::function<void()>& calls) {
  // On a processor these calls take no memory of the device.
  if (target.is_cpu) return calls();
  // The wait must not change the chain's events while oneMKL is reading them.
  if (scratch.bytes != 0) chain.spell_out();
  // The calls that allocate wait for their own work anyway, so this wait adds none that could deadlock.
  lender_of(target).lend_to_onemkl(
      {.memory = scratch, .may_make_lasting_pool = false, .wait_for_work = [&] { chain.wait(); }}, calls);
}

}  // namespace plimsoll::detail::sycl_math
