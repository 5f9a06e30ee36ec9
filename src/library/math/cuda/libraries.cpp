#include "library/math/cuda/libraries.hpp"

#include "support/base/error.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail::nvidia {
namespace {

/// The major versions are those of the headers.
std::string file_of(Library library) {
  constexpr std::array<std::pair<std::string_view, int>, 6> files{{{"cuda", 1},
                                                                   {"cublas", CUBLAS_VER_MAJOR},
                                                                   {"cublasLt", CUBLAS_VER_MAJOR},
                                                                   {"cusolver", CUSOLVER_VER_MAJOR},
                                                                   {"cusparse", CUSPARSE_VER_MAJOR},
                                                                   {"cufft", CUFFT_VER_MAJOR}}};
  const auto& [name, major] = files[static_cast<std::size_t>(library)];
  return fmt::format("lib{}.so.{}", name, major);
}

os::Library open_library(Library library) {
  os::LoadFailure failure;
  const auto handle = os::Library::load(file_of(library), failure);
  if (!handle) {
    fail(ErrorCode::unsupported,
         "this operation needs NVIDIA's {}, which cannot be loaded ({}): name its folder in "
         "LD_LIBRARY_PATH",
         file_of(library), failure.reason);
  }
  return handle;
}

[[noreturn]] void raise(std::string_view call, std::string_view reason, bool is_memory,
                        bool is_unsupported = false) {
  const std::string message = fmt::format("{} failed: {}", call, reason);
  if (is_memory) throw DriverOutOfMemory{message};
  throw Error{is_unsupported ? ErrorCode::unsupported : ErrorCode::driver_failure, message};
}

std::string numbered(int status) { return fmt::format("status {}", status); }

}  // namespace

void* find_optional_function(Library library, const char* name) { return open_library(library).find(name); }

void* find_function(Library library, const std::string& name) {
  void* function = find_optional_function(library, name.c_str());
  if (function == nullptr) fail(ErrorCode::unsupported, "{} lacks {}: it is too old", file_of(library), name);
  return function;
}

bool is_loaded(Library library) {
  return static_cast<bool>(os::Library::if_loaded(file_of(library).c_str()));
}

void check(CUresult status, std::string_view call) {
  if (status != CUDA_SUCCESS) raise(call, numbered(status), status == CUDA_ERROR_OUT_OF_MEMORY);
}

void check(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) raise(call, cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

void check(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  raise(call, PLIMSOLL_NVIDIA(blas, cublasGetStatusName)(status), status == CUBLAS_STATUS_ALLOC_FAILED,
        status == CUBLAS_STATUS_NOT_SUPPORTED);
}

void check(cusolverStatus_t status, std::string_view call) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  raise(call, numbered(status), status == CUSOLVER_STATUS_ALLOC_FAILED,
        status == CUSOLVER_STATUS_NOT_SUPPORTED);
}

void check(cusparseStatus_t status, std::string_view call) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  raise(call, PLIMSOLL_NVIDIA(sparse, cusparseGetErrorString)(status), status == CUSPARSE_STATUS_ALLOC_FAILED,
        status == CUSPARSE_STATUS_NOT_SUPPORTED || status == CUSPARSE_STATUS_INSUFFICIENT_RESOURCES);
}

void check(cufftResult status, std::string_view call) {
  if (status == CUFFT_SUCCESS) return;
  raise(call, numbered(status), status == CUFFT_ALLOC_FAILED,
        status == CUFFT_NOT_SUPPORTED || status == CUFFT_INVALID_SIZE);
}

}  // namespace plimsoll::detail::nvidia
