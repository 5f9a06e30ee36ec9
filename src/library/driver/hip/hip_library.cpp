#include "library/driver/hip/hip_library.hpp"

#include "support/base/error.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail {
namespace {

os::Library open_library() {
  // The program's streams mean nothing to another release than its own.
  for (const char* name : rocm::library_names) {
    if (const auto library = os::Library::if_loaded(name)) return library;
  }
  std::string reasons;
  std::string fault;
  for (const char* name : rocm::library_names) {
    os::LoadFailure failure;
    if (const auto library = os::Library::load(name, failure)) return library;
    if (failure.is_installed) fault = failure.reason;
    reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", failure.reason);
  }
  if (!fault.empty()) fail(ErrorCode::driver_failure, "the HIP runtime does not load ({})", fault);
  fail(ErrorCode::no_device, "no HIP runtime was found ({})", reasons);
}

template <class Signature>
bool find(os::Library library, CudaFunction<Signature>& function, const char* symbol) {
  function = {library.find<Signature>(symbol), symbol};
  return static_cast<bool>(function);
}

template <class Signature>
void require(os::Library library, CudaFunction<Signature>& function, const char* symbol) {
  if (!find(library, function, symbol))
    fail(ErrorCode::driver_failure, "libamdhip64 lacks {}: HIP 5.2 or later is needed", symbol);
}

HipLibrary load_library() {
  const os::Library library = open_library();
  HipLibrary hip;
#define PLIMSOLL_REQUIRE_OWN(member, symbol, type) require(library, hip.member, #symbol);
#define PLIMSOLL_FIND_OWN(member, symbol, type) find(library, hip.member, #symbol);
#define PLIMSOLL_REQUIRE(member, symbol, stream) require(library, hip.alike.member, #symbol);
#define PLIMSOLL_FIND(member, symbol, stream) find(library, hip.alike.member, #symbol);
  PLIMSOLL_HIP_OWN_FUNCTIONS(PLIMSOLL_REQUIRE_OWN)
  PLIMSOLL_HIP_OPTIONAL_FUNCTIONS(PLIMSOLL_FIND_OWN)
  PLIMSOLL_HIP_RECENT_FUNCTIONS(PLIMSOLL_FIND_OWN)
  PLIMSOLL_HIP_ALIKE_FUNCTIONS(PLIMSOLL_REQUIRE)
  PLIMSOLL_HIP_LATER_FUNCTIONS(PLIMSOLL_FIND)
#undef PLIMSOLL_REQUIRE_OWN
#undef PLIMSOLL_FIND_OWN
#undef PLIMSOLL_REQUIRE
#undef PLIMSOLL_FIND
  return hip;
}

}  // namespace

const HipLibrary& HipLibrary::get() {
  static const HipLibrary library = load_library();
  return library;
}

}  // namespace plimsoll::detail
