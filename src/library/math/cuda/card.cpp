#include "library/math/cuda/card.hpp"

#include <algorithm>
#include <cstdlib>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail::nvidia {
namespace {

/// cuBLAS gives each handle a pool of up to 64 MiB, which Plimsoll never uses. The pool's size is read from
/// the environment once, for the whole process, so it is shrunk only in a program that has no cuBLAS of its
/// own, and only for the first handle.
std::optional<os::TemporaryVariable> shrink_blas_pools() {
  static std::atomic<bool> is_wanted =
      !is_loaded(Library::blas) && std::getenv("CUBLAS_WORKSPACE_CONFIG") == nullptr;
  if (!is_wanted.exchange(false)) return std::nullopt;
  return std::optional<os::TemporaryVariable>{std::in_place, "CUBLAS_WORKSPACE_CONFIG=:16:8"};
}

/// With too little memory, the handles say that they are not initialised or failed inside.
template <class Status>
void check_creation(Status status, std::string_view call) {
  constexpr std::size_t plenty_bytes = std::size_t{256} << 20U;
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  if (status != 0 && cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess && free_bytes < plenty_bytes) {
    throw DriverOutOfMemory{fmt::format("{} failed with {} bytes free", call, free_bytes)};
  }
  check(status, call);
}

}  // namespace

Card::Card(BackendServices& services) : services_{services} {
  const std::string& name = services.driver().info().name;
  CUdevice device = 0;
  PLIMSOLL_CHECKED(driver, cuDeviceGet, &device, std::stoi(name.substr(name.find(':') + 1)));
  // As in the driver, it is never released.
  PLIMSOLL_CHECKED(driver, cuDevicePrimaryCtxRetain, &context_, device);
  int processors = 0;
  int threads = 0;
  PLIMSOLL_CHECKED(driver, cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                   device);
  PLIMSOLL_CHECKED(driver, cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                   device);
  resident_threads_ = std::int64_t{processors} * threads;
}

Card::ContextScope::ContextScope(const Card& card, bool may_allocate) : is_relaxed_{may_allocate} {
  if (card.services_.driver().is_gone()) {
    fail(ErrorCode::driver_failure,
         "the CUDA context is gone: the device was reset, or the process is exiting");
  }
  CUcontext current = nullptr;
  PLIMSOLL_CHECKED(driver, cuCtxGetCurrent, &current);
  if (current != card.context_) {
    PLIMSOLL_CHECKED(driver, cuCtxPushCurrent, card.context_);
    has_pushed_ = true;
  }
  if (is_relaxed_) PLIMSOLL_NVIDIA(driver, cuThreadExchangeStreamCaptureMode)(&mode_);
}

Card::ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (is_relaxed_) PLIMSOLL_NVIDIA(driver, cuThreadExchangeStreamCaptureMode)(&mode_);
  if (has_pushed_) PLIMSOLL_NVIDIA(driver, cuCtxPopCurrent)(&popped);
}

void Card::end(const std::function<void()>& destroy) const noexcept {
  attempt([&] {
    const ContextScope scope{*this, true};
    destroy();
  });
}

void Card::prepare_blas() {
  const std::lock_guard lock{making_mutex_};
  if (blas_) return;
  blas_ = services_
              .set_up("cuBLAS",
                      [&] {
                        const auto small_pools = shrink_blas_pools();
                        cublasHandle_t handle = nullptr;
                        check_creation(PLIMSOLL_NVIDIA(blas, cublasCreate)(&handle), "cublasCreate");
                        return own(handle, PLIMSOLL_NVIDIA(blas, cublasDestroy));
                      })
              .object;
}

cublasLtHandle_t Card::blas_lt() {
  const std::lock_guard lock{making_mutex_};
  if (!blas_lt_) {
    blas_lt_ =
        services_
            .set_up("cuBLAS",
                    [&] {
                      cublasLtHandle_t handle = nullptr;
                      check_creation(PLIMSOLL_NVIDIA(blas_lt, cublasLtCreate)(&handle), "cublasLtCreate");
                      return own(handle, PLIMSOLL_NVIDIA(blas_lt, cublasLtDestroy));
                    })
            .object;
  }
  return static_cast<cublasLtHandle_t>(blas_lt_.get());
}

Card::SolverHandle Card::make_solver() {
  const auto make = [&] {
    const auto small_pools = shrink_blas_pools();
    cusolverDnHandle_t handle = nullptr;
    check_creation(PLIMSOLL_NVIDIA(solver, cusolverDnCreate)(&handle), "cusolverDnCreate");
    return own(handle, PLIMSOLL_NVIDIA(solver, cusolverDnDestroy));
  };
  const ContextScope relaxed{*this, true};
  const VendorObject made = services_.set_up("cuSOLVER", make);
  solver_bytes_ = std::max(solver_bytes_.load(), made.bytes);
  return {made.object, services_.driver().make_fence()};
}

void Card::prepare_solver() {
  const std::lock_guard making_lock{making_mutex_};
  std::unique_lock lock{solver_mutex_};
  if (!solvers_.empty()) return;
  lock.unlock();
  SolverHandle made = make_solver();
  lock.lock();
  solvers_.push_back(std::move(made));
}

Card::LockedHandle<cublasHandle_t> Card::blas(const Call& call, std::size_t workspace_bytes,
                                              cublasPointerMode_t mode) {
  LockedHandle<cublasHandle_t> locked{std::unique_lock{blas_mutex_},
                                      static_cast<cublasHandle_t>(blas_.get())};
  PLIMSOLL_CHECKED(blas, cublasSetStream, locked, stream_of(call));
  // A null workspace would select the handle's pool.
  void* workspace = workspace_bytes != 0 ? call.scratch : pointer_to(workspace_alignment);
  PLIMSOLL_CHECKED(blas, cublasSetWorkspace, locked, workspace, workspace_bytes);
  PLIMSOLL_CHECKED(blas, cublasSetPointerMode, locked, mode);
  return locked;
}

Card::LockedHandle<cusolverDnHandle_t> Card::solver_for_queries() {
  std::unique_lock lock{solver_mutex_};
  auto* const handle = static_cast<cusolverDnHandle_t>(solvers_.front().handle.get());
  return {std::move(lock), handle};
}

Card::SolverHandle* Card::free_solver(NativeStream stream) {
  auto found = std::ranges::find(solvers_, stream, &SolverHandle::stream);
  if (found == solvers_.end())
    found = std::ranges::find_if(solvers_, [](const SolverHandle& each) { return each.end->is_done(); });
  return found != solvers_.end() ? &*found : nullptr;
}

void Card::with_solver(NativeStream stream, const std::function<void(cusolverDnHandle_t)>& work) {
  const bool is_captured = is_capturing(stream);
  std::unique_lock lock{solver_mutex_};
  SolverHandle* solver = is_captured ? &solvers_.front() : free_solver(stream);
  if (solver == nullptr) {
    lock.unlock();
    SolverHandle made;
    const bool is_made = services_.has_room_for(solver_bytes_) && attempt([&] { made = make_solver(); });
    lock.lock();
    solver = is_made ? &solvers_.emplace_back(std::move(made)) : &solvers_.front();
  }
  auto* const handle = static_cast<cusolverDnHandle_t>(solver->handle.get());
  PLIMSOLL_CHECKED(solver, cusolverDnSetStream, handle, static_cast<cudaStream_t>(stream));
  if (is_captured) {
    work(handle);
    return;
  }
  services_.driver().order_after(stream, solver->end);
  solver->stream = stream;
  const ScopeExit record{[&] { attempt([&] { solver->end->record(stream); }); }};
  work(handle);
}

Card::LockedHandle<cusparseHandle_t> Card::sparse(NativeStream stream) {
  LockedHandle<cusparseHandle_t> locked{};
  {
    const std::lock_guard lock{sparse_mutex_};
    for (std::size_t next = 0; !locked.lock; ++next) {
      if (next == sparse_.size()) {
        const ContextScope relaxed{*this, true};
        auto made = std::make_unique<SparseHandle>();
        check_creation(PLIMSOLL_NVIDIA(sparse, cusparseCreate)(&locked.handle), "cusparseCreate");
        made->handle = own(locked.handle, PLIMSOLL_NVIDIA(sparse, cusparseDestroy));
        sparse_.push_back(std::move(made));
      }
      locked = {std::unique_lock{sparse_[next]->mutex, std::try_to_lock}, sparse_[next]->handle.get()};
    }
  }
  PLIMSOLL_CHECKED(sparse, cusparseSetStream, locked, static_cast<cudaStream_t>(stream));
  return locked;
}

VendorObject Card::fft_tables(const FftCache::Key& key, const std::function<std::shared_ptr<void>()>& make) {
  // Two threads must not make the same tables, because freeing the spare ones would wait for the device.
  const std::lock_guard lock{making_mutex_};
  return fft_cache_.find_or_make(key, [&] { return services_.set_up("cuFFT", make); });
}

}  // namespace plimsoll::detail::nvidia
