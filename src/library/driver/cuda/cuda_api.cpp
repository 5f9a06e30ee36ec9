#include "library/driver/cuda/cuda_api.hpp"

#include "support/base/error.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail {
namespace {

template <class Signature>
void load_if_present(os::Library library, CudaFunction<Signature>& function) {
  function.call = library.find<Signature>(function.name);
}

template <class Signature>
void load(os::Library library, CudaFunction<Signature>& function) {
  load_if_present(library, function);
  if (function.call == nullptr) {
    fail(ErrorCode::driver_failure, "libcuda.so.1 lacks {}: a driver for CUDA 12.0 or later is needed",
         function.name);
  }
}

}  // namespace

CudaApi load_cuda() {
  os::LoadFailure failure;
  const auto library = os::Library::load("libcuda.so.1", failure);
  if (!library) {
    if (failure.is_installed)
      fail(ErrorCode::driver_failure, "libcuda.so.1 does not load ({})", failure.reason);
    fail(ErrorCode::no_device, "no NVIDIA driver was found ({})", failure.reason);
  }
  CudaFunctions functions;
#define PLIMSOLL_LOAD(member, symbol, parameters) load(library, functions.member);
  PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
  CudaDialect dialect{.family = "cuda",
                      .title = "CUDA",
                      .vendor = "NVIDIA",
                      .runs_cuda_math = true,
                      .releases_pages_at_once = true,
                      .aliases_pages = true,
                      .allows_overlay = true,
                      .record_context = {.name = "cuCtxRecordEvent"},
                      .stream_contexts = {.name = "cuStreamGetCtx_v2"},
                      .export_page = {.name = "cuMemExportToShareableHandle"},
                      .import_page = {.name = "cuMemImportFromShareableHandle"}};
  load_if_present(library, dialect.record_context);
  load_if_present(library, dialect.stream_contexts);
  load(library, dialect.export_page);
  load(library, dialect.import_page);
  return {functions, dialect};
}

CudaApi::CudaApi(const CudaFunctions& functions, const CudaDialect& library)
    : CudaFunctions{functions}, dialect{library} {
  checked(init, 0U);
  ExitWatch<CudaApi>::start();
}

void CudaApi::raise(cu::Result result, const char* function) const {
  const char* name = nullptr;
  const char* text = nullptr;
  error_name.call(result, &name);
  error_string.call(result, &text);
  const std::string message =
      name != nullptr && text != nullptr
          ? fmt::format("{} failed: {} ({})", function, text, name)
          : fmt::format("{} failed with {} error {}", function, dialect.title, result);
  if (result == cu::out_of_memory) throw DriverOutOfMemory{message};
  // Machines without a GPU often have the driver, or the stub that programs are linked with.
  const bool is_absent = result == cu::no_device || result == cu::stub_library;
  throw Error{is_absent ? ErrorCode::no_device : ErrorCode::driver_failure, message};
}

}  // namespace plimsoll::detail
