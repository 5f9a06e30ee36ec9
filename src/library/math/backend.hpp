#pragma once

#include <complex>
#include <cstddef>
#include <functional>
#include <memory>
#include <plimsoll/math/operation.hpp>
#include <string_view>
#include <vector>

#include "library/driver/driver.hpp"
#include "library/math/check_kernels.hpp"
#include "library/math/conversion_kernels.hpp"
#include "library/math/shapes.hpp"
#include "support/os/module.hpp"

// What a driver's math implements. It may be a module, which reaches the core only through BackendServices.

namespace plimsoll::detail {

/// How much of what an earlier call left in the state still holds.
enum class Kept : std::uint8_t { nothing, pattern, everything };

/// One run, checked. An array without elements may be null.
struct Call {
  NativeStream stream = nullptr;
  /// Real, if the scalar is.
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  MatrixArrays a{};
  MatrixArrays b{};
  MatrixArrays c{};
  void* x = nullptr;
  /// Equal to `x` for a transform in place.
  void* y = nullptr;
  void* pivots = nullptr;
  /// A factorisation always has one.
  void* result = nullptr;

  /// Both have the algorithm's bytes, aligned to workspace_alignment, and hold anything at first.
  std::byte* scratch = nullptr;
  std::byte* state = nullptr;
  /// Unless it is `nothing`, the algorithm and the state are those of the last call. Unless the operation
  /// has stages, so are the addresses of the pattern, and for `everything` those of the values.
  Kept kept = Kept::nothing;
  /// With stages: what count returned, and whether `c.columns` holds what an earlier run wrote.
  std::int64_t nonzeros = 0;
  bool has_columns = false;

  /// Null unless a scan of the data has been queued whose outcome the host does not know. Whatever follows
  /// indices must then return at once if is_stopped. It owns nothing, except on the host.
  std::shared_ptr<ScanResult> scan_result{};

  /// On SYCL, null or a `std::vector<sycl::event>*` to wait for, and to replace with the ends of the work.
  void* events = nullptr;
  /// The work takes a place in the stream, even in a queue that is out of order. False only with `events`.
  bool is_in_order = true;
};

/// Memory in the order of the call's stream, for as long as the result lives. Null if it does not fit.
using ScratchAllocator = std::function<std::shared_ptr<void>(std::size_t bytes)>;

struct Traits {
  /// It cannot be stopped on the device, so the host must know that the pattern is sound. It gets no scan
  /// result.
  bool trusts_pattern = false;
  /// Its runs write the state even if everything in it is kept, so they cannot overlap.
  bool rewrites_state = false;
};

/// One operation on one device. Its calls come one at a time, but their work may overlap on several streams
/// unless it writes the state. It may be destroyed while its work is queued.
///
/// A call takes no memory on the device, writes only its outputs and its workspace, and waits only where it
/// says so or to make state.
class Plan {
 public:
  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  /// Fastest first. Small sizes are exact, not rounded.
  [[nodiscard]] const std::vector<math::Needs>& algorithms() const noexcept { return algorithms_; }

  [[nodiscard]] virtual Traits traits_of(std::size_t /*algorithm*/) const { return {}; }

  virtual void run(std::size_t algorithm, const Call& call) = 0;

  // For spgemm and spadd.
  /// May change the algorithms.
  virtual void inspect(const Call& /*call*/, const ScratchAllocator& /*allocate_scratch*/) {}
  /// Waits. `call.kept` is `nothing`. A count past the range of the indices is returned as it is.
  virtual std::int64_t count(std::size_t /*algorithm*/, const Call& /*call*/) { return 0; }

 protected:
  std::vector<math::Needs> algorithms_;
};

/// Something that a vendor's library made, and that is on the budget until it is gone.
struct VendorObject {
  std::shared_ptr<void> object;
  std::size_t bytes = 0;
};

/// What the core does for a back end. It outlives the back end and its plans.
class BackendServices {
 public:
  BackendServices() = default;
  BackendServices(const BackendServices&) = delete;
  BackendServices& operator=(const BackendServices&) = delete;
  virtual ~BackendServices() = default;

  [[nodiscard]] virtual Driver& driver() const noexcept = 0;
  /// Measures what `make` takes from the device and charges it under `name`. If `make` throws
  /// DriverOutOfMemory, the heap gives way and it is called again. It must not call set_up.
  virtual VendorObject set_up(std::string_view name, const std::function<std::shared_ptr<void>()>& make) = 0;
  /// Whether the budget can spare so much for a library, where the work can also do without.
  [[nodiscard]] virtual bool has_room_for(std::size_t bytes) = 0;
};

/// The math of one device. Thread-safe. It outlives its plans.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// The description is valid and in normal form:
  /// - Leading dimensions, FFT strides, batch offsets, and the shape of a sparse `c` are filled in. Its
  ///   nonzeros are an upper bound.
  /// - With real scalars nothing is adjoint or Hermitian. Nothing symmetric or Hermitian is transposed.
  /// - The matrices of a dense operation share one layout, which for lu and cholesky is column-major. The
  ///   dense matrices of a sparse operation may differ in layout, and are not transposed.
  /// - No dimension is zero, but the inner one of syrk and those of a batch's items. Nonzeros may be.
  /// - It is never lu_solve or cholesky_solve, and nothing in spgemm or spadd is transposed. The core
  ///   composes these, and copy, sparse_to_dense and dense_to_sparse.
  /// - Nothing is CSC, or conjugated without being transposed. The `b` of symm and hemm is not transposed.
  /// - Sparse matrices may be one-based, and then all are. Their rows are in any order, except in spgemm and
  ///   spadd. A sparse solve may be in place.
  /// For a transposed sparse `a` the core adds algorithms that keep a transposed copy, so the result may be
  /// null for sptrsv and sptrsm. With `use_once`, "fastest" counts the time to make the state, and
  /// an algorithm that waits comes after any fair one that does not.
  [[nodiscard]] virtual std::unique_ptr<Plan> plan(const math::Description& description, bool use_once) = 0;

  /// Throws if the device cannot compute with this type.
  virtual void require(math::Scalar /*scalar*/) const {}

  // The steps that the core composes operations of. They have no workspace, and no dimension is zero.
  /// Multiplies the dense `call.c` by `call.beta`. With zero it does not read it.
  virtual void scale(math::Scalar scalar, const math::Matrix& c, const Call& call) = 0;
  /// Exchanges the rows of the dense `call.b` as `call.pivots` says, from the first or from the last.
  virtual void swap_rows(math::Scalar scalar, const math::Matrix& b, math::Direction direction,
                         const Call& call) = 0;
  /// Transposes the square, dense `call.a` in place.
  virtual void transpose_square(math::Scalar scalar, const math::Matrix& a, const Call& call) = 0;
  /// Runs convert_share on as many workers as suit the device, with `call.alpha`. The call's check can stop
  /// it.
  virtual void convert(const Conversion& conversion, const Call& call) = 0;

  // The two steps of a check: see check_kernels.hpp.
  /// Clears the scan result and fills it.
  virtual void scan(const Check& check, const Call& call) = 0;
  virtual void conclude(const Check& check, const Call& call) = 0;
  /// False if the work can reach a scan result in ordinary memory, which then costs no scratch.
  [[nodiscard]] virtual bool needs_scan_result_in_scratch() const noexcept { return true; }

  /// Whether a call may have `events`.
  [[nodiscard]] virtual bool takes_events() const noexcept { return false; }
  /// Blocks until `call.events` have happened.
  virtual void await_events(const Call& /*call*/) {}
  /// The one event that `call.events` holds after a conclusion.
  [[nodiscard]] virtual void* last_event(const Call& /*call*/) const { return nullptr; }
};

}  // namespace plimsoll::detail

// What a module exports. The caller owns the result.

extern "C" PLIMSOLL_API plimsoll::detail::Backend* plimsoll_math_start(
    plimsoll::detail::BackendServices* services);
