#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "library/driver/graphs.hpp"
#include "library/math/backend.hpp"
#include "library/math/cuda/libraries.hpp"
#include "library/math/fft_cache.hpp"

namespace plimsoll::detail::nvidia {

/// One GPU, with the handles that all operations on it share. Thread-safe.
class Card {
 public:
  explicit Card(BackendServices& services);

  /// Makes the card's context current for a scope.
  class ContextScope {
   public:
    /// A scope that `may_allocate` does not ruin the graph captures of other threads.
    explicit ContextScope(const Card& card, bool may_allocate = false);
    ContextScope(const ContextScope&) = delete;
    ContextScope& operator=(const ContextScope&) = delete;
    ~ContextScope();

   private:
    bool has_pushed_ = false;
    bool is_relaxed_;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// A handle that the caller has to itself while this object lives.
  template <class Handle>
  struct LockedHandle {
    std::unique_lock<std::mutex> lock;
    Handle handle;
    operator Handle() const noexcept { return handle; }
  };

  // These make the handle if there is none, and are for when an operation is set up.
  void prepare_blas();
  void prepare_solver();
  [[nodiscard]] cublasLtHandle_t blas_lt();

  /// It uses this workspace and no other, even if that is empty.
  [[nodiscard]] LockedHandle<cublasHandle_t> blas(const Call& call, std::size_t workspace_bytes,
                                                  cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST);
  /// A handle has memory of its own, so streams that factorise at the same time each get one. A stream waits
  /// for another only if there is no room for that.
  void with_solver(NativeStream stream, const std::function<void(cusolverDnHandle_t)>& work);
  [[nodiscard]] LockedHandle<cusolverDnHandle_t> solver_for_queries();
  /// These cost no device memory and their calls may wait, so there are as many as threads at work.
  [[nodiscard]] LockedHandle<cusparseHandle_t> sparse(NativeStream stream = nullptr);

  /// Something of a vendor's that `destroy` ends in the card's context, unless that is gone.
  template <class T, class Destroy>
  [[nodiscard]] std::shared_ptr<T> own(T* object, Destroy destroy) const {
    return {object, [this, destroy](T* owned) { end([&] { destroy(owned); }); }};
  }
  [[nodiscard]] VendorObject fft_tables(const FftCache::Key& key,
                                        const std::function<std::shared_ptr<void>()>& make);

  [[nodiscard]] bool is_capturing(NativeStream stream) const noexcept {
    return services_.driver().graphs()->is_capturing(stream);
  }
  /// The threads that the card runs at once.
  [[nodiscard]] std::int64_t resident_threads() const noexcept { return resident_threads_; }

 private:
  struct SparseHandle {
    std::mutex mutex;
    std::shared_ptr<cusparseContext> handle;
  };

  struct SolverHandle {
    std::shared_ptr<void> handle;
    /// Of its last call, and that call's stream.
    std::shared_ptr<Fence> end;
    NativeStream stream = nullptr;
  };

  [[nodiscard]] SolverHandle make_solver();
  /// Null if all are at work on other streams. Under the solvers' mutex.
  [[nodiscard]] SolverHandle* free_solver(NativeStream stream);
  void end(const std::function<void()>& destroy) const noexcept;

  BackendServices& services_;
  CUcontext context_ = nullptr;
  std::int64_t resident_threads_ = 0;

  /// Held while something is made. It comes before the others.
  std::recursive_mutex making_mutex_;
  FftCache fft_cache_;
  std::shared_ptr<void> blas_lt_;

  std::mutex blas_mutex_;
  std::shared_ptr<void> blas_;

  std::mutex solver_mutex_;
  std::vector<SolverHandle> solvers_;
  /// Of one handle.
  std::atomic<std::size_t> solver_bytes_{0};

  std::mutex sparse_mutex_;
  std::vector<std::unique_ptr<SparseHandle>> sparse_;
};

inline cudaStream_t stream_of(const Call& call) noexcept { return static_cast<cudaStream_t>(call.stream); }

/// A plan that runs in its card's context, and reports the launches that failed.
class CardPlan : public Plan {
 public:
  CardPlan(Card& card, math::Description description) : card_{card}, d_{std::move(description)} {}

  void run(std::size_t algorithm, const Call& call) final {
    const Card::ContextScope scope{card_};
    launch(algorithm, call);
    check(cudaGetLastError(), "a kernel launch");
  }

 protected:
  virtual void launch(std::size_t algorithm, const Call& call) = 0;

  [[nodiscard]] Coefficient coefficient(std::complex<double> value) const noexcept {
    return {d_.scalar, value};
  }

  Card& card_;
  math::Description d_;
};

// In the card's context.
std::unique_ptr<Plan> plan_blas(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_reduction(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_batch(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_factorisation(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_sparse_product(Card& card, const math::Description& description, bool use_once);
std::unique_ptr<Plan> plan_sparse_solve(Card& card, const math::Description& description, bool use_once);
std::unique_ptr<Plan> plan_spgemm(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_spadd(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_sptranspose(Card& card, const math::Description& description);
std::unique_ptr<Plan> plan_fft(Card& card, const math::Description& description);

}  // namespace plimsoll::detail::nvidia
