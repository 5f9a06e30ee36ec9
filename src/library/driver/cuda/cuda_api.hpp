#pragma once

#include <string_view>

#include "library/driver/exit_watch.hpp"
#include "support/abi/cuda_abi.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {

template <class Signature>
struct CudaFunction {
  Signature* call = nullptr;
  const char* name = nullptr;

  explicit operator bool() const noexcept { return call != nullptr; }
};

/// libcuda has them all. Another library may lack stream_wait_value, those for kernels and those for user
/// objects.
struct CudaFunctions {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(member, symbol, parameters) \
  CudaFunction<cu::Result parameters> member{.name = #symbol};
  // NOLINTEND(bugprone-macro-parentheses)
  PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
};

/// What CudaFunctions::stream_id gives for a stream that the library cannot identify.
constexpr std::uint64_t no_stream_id = ~std::uint64_t{0};

/// Where the libraries behind CudaFunctions differ.
struct CudaDialect {
  std::string_view family;
  std::string_view title;
  std::string_view vendor;
  /// Whether cuBLAS and the other libraries of the CUDA toolkit can work on its devices.
  bool runs_cuda_math = false;
  /// The opposite of Capabilities::addresses_hold_pages.
  bool releases_pages_at_once = false;
  bool aliases_pages = false;
  bool allows_overlay = false;
  /// Null where every stream has an id without being told.
  void (*adopt_stream)(cu::Handle stream) = nullptr;
  void (*release_stream)(cu::Handle stream) noexcept = nullptr;
  /// Since CUDA 12.5.
  CudaFunction<cu::Result(cu::Handle context, cu::Handle event)> record_context{};
  /// Since CUDA 12.5. For a stream of a green context it gives both that and the primary context.
  CudaFunction<cu::Result(cu::Handle stream, cu::Handle* context, cu::Handle* green)> stream_contexts{};
  /// Null where pages cannot be shared with other processes.
  CudaFunction<cu::Result(void* shared, std::uint64_t page, int type, std::uint64_t flags)> export_page{};
  CudaFunction<cu::Result(std::uint64_t* page, void* shared, int type)> import_page{};
};

/// The functions of libcuda, or of a library that is made to look like it, loaded at run time.
class CudaApi : public CudaFunctions {
 public:
  /// Initialises the library.
  CudaApi(const CudaFunctions& functions, const CudaDialect& library);

  /// Loads the library on first use. Throws if there is none, or if this process was forked from one that
  /// had started it.
  template <CudaApi (*Load)()>
  static const CudaApi& get() {
    const std::lock_guard lock{process_mutex()};
    static const CudaApi api = Load();
    static const Origin origin;
    if (origin.is_inherited()) refuse_inherited(api.dialect.title);
    ExitWatch<CudaApi>::refuse_if_exiting(api.dialect.title);
    return api;
  }

  /// Set once exit handlers run. From then on the driver must not be called.
  static bool is_exiting() noexcept { return ExitWatch<CudaApi>::is_exiting(); }

  /// Calls a function and throws if it fails.
  template <class Signature, class... Args>
  void checked(const CudaFunction<Signature>& function, Args... args) const {
    check(function.call(args...), function.name);
  }

  void check(cu::Result result, const char* function) const {
    if (result != cu::success) [[unlikely]] {
      raise(result, function);
    }
  }

  CudaDialect dialect;

 private:
  [[noreturn]] void raise(cu::Result result, const char* function) const;
};

/// For CudaApi::get.
CudaApi load_cuda();

}  // namespace plimsoll::detail
