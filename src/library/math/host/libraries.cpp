#include "library/math/host/libraries.hpp"

#include <atomic>
#include <memory>

#include "library/math/host/library_abi.hpp"
#include "library/math/shapes.hpp"
#include "support/base/error.hpp"
#include "support/os/library.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail::host_math {
namespace {

class SharedLibrary {
 public:
  SharedLibrary(const char* file, std::string_view purpose, std::string_view package) : file_{file} {
    os::LoadFailure failure;
    library_ = os::Library::load(file, failure);
    if (library_) return;
    fail(ErrorCode::unsupported, "{} on the host need {}: install {}, or your system's equivalent ({})",
         purpose, file, package, failure.reason);
  }

  [[nodiscard]] void* look_for(const std::string& name) const noexcept { return library_.find(name.c_str()); }
  [[nodiscard]] void* find(const std::string& name) const {
    void* function = look_for(name);
    if (function == nullptr) fail(ErrorCode::unsupported, "{} lacks {}", file_, name);
    return function;
  }

 private:
  const char* file_;
  os::Library library_;
};

template <CallLimiter& (*Get)()>
void close_during_forks() {
  os::on_fork([] { Get().close(); }, [] { Get().reopen(); }, [] { Get().renew(); });
}

std::atomic<bool> has_openblas{false};

const SharedLibrary& openblas() {
  static const SharedLibrary library = [] {
    const SharedLibrary loaded{"libopenblas.so.0", "dense operations", "libopenblas0"};
#ifdef __SANITIZE_THREAD__
    // ThreadSanitizer cannot see how OpenBLAS's threads take turns, and would report their copies as races.
    reinterpret_cast<void (*)(int)>(loaded.find("openblas_set_num_threads"))(1);
#endif
    // OpenBLAS stops its threads for a fork, even in the middle of a call. The later handler runs first.
    close_during_forks<blas_limiter>();
    has_openblas = true;
    return loaded;
  }();
  return library;
}

/// OpenBLAS's destructor unmaps its buffers, while streams may still have work.
[[gnu::destructor]] void leave_openblas() {
  if (has_openblas) blas_limiter().close();
}

SharedLibrary load_fftw(const char* file, const char* threads_file, std::string_view package,
                        const char* make_thread_safe) {
  const SharedLibrary loaded{file, "transforms", package};
  // The program may plan transforms of its own, without the limiter.
  attempt([&] {
    const SharedLibrary threads{threads_file, "transforms", package};
    reinterpret_cast<fftw::MakeThreadSafe*>(threads.find(make_thread_safe))();
  });
  static std::once_flag once;
  std::call_once(once, close_during_forks<fftw_planner_limiter>);
  return loaded;
}

}  // namespace

void CallLimiter::lock() noexcept {
  std::unique_lock held{mutex_};
  admitted_.wait(held, [&] { return inside_ < places_ && closers_ == 0; });
  ++inside_;
}

bool CallLimiter::try_lock() noexcept {
  const std::lock_guard held{mutex_};
  const bool has_room = inside_ < places_ && closers_ == 0;
  if (has_room) ++inside_;
  return has_room;
}

void CallLimiter::unlock() noexcept {
  const std::lock_guard held{mutex_};
  if (--inside_ == 0) emptied_.notify_all();
  admitted_.notify_one();
}

void CallLimiter::close() noexcept {
  std::unique_lock held{mutex_};
  ++closers_;
  emptied_.wait(held, [&] { return inside_ == 0; });
}

void CallLimiter::reopen() noexcept {
  const std::lock_guard held{mutex_};
  --closers_;
  admitted_.notify_all();
}

void CallLimiter::renew() noexcept {
  const std::size_t places = places_;
  std::construct_at(this, places);
}

CallLimiter& blas_limiter() {
  // OpenBLAS has a table of at least 50 buffers for its callers and its own threads, and may end the process
  // when that is full.
  static auto* const gate = new CallLimiter{24};
  return *gate;
}

CallLimiter& fftw_planner_limiter() {
  static auto* const gate = new CallLimiter{1};
  return *gate;
}

void* find_cblas(std::string_view name) { return openblas().find(fmt::format("cblas_{}", name)); }

void* find_lapacke(std::string_view name) {
  const std::string symbol = fmt::format("LAPACKE_{}_work", name);
  if (void* built_in = openblas().look_for(symbol)) return built_in;
  static const SharedLibrary library{"liblapacke.so.3", "factorisations", "liblapacke"};
  return library.find(symbol);
}

void* find_fftw(math::Scalar scalar, std::string_view name) {
  if (is_double(scalar)) {
    static const SharedLibrary library = load_fftw("libfftw3.so.3", "libfftw3_threads.so.3",
                                                   "libfftw3-double3", "fftw_make_planner_thread_safe");
    return library.find(fmt::format("fftw_{}", name));
  }
  static const SharedLibrary library = load_fftw("libfftw3f.so.3", "libfftw3f_threads.so.3",
                                                 "libfftw3-single3", "fftwf_make_planner_thread_safe");
  return library.find(fmt::format("fftwf_{}", name));
}

}  // namespace plimsoll::detail::host_math
