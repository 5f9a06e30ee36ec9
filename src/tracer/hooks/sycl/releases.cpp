#include "tracer/hooks/sycl/releases.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "support/abi/libsycl.hpp"
#include "support/base/error.hpp"
#include "support/os/library.hpp"
#include "support/os/symbol_table.hpp"
#include "tracer/record/recording.hpp"

namespace plimsoll::tracer::ur {
namespace {

using detail::os::Library;

/// From oneAPI 2026.2, libsycl contains the Unified Runtime and exports none of it.
bool contains_runtime(const detail::Libsycl& libsycl) {
  return libsycl.binary.imports("urLoaderInit").empty();
}

/// Returns the name of a function that `find` lacks, or null.
const char* find_all(Functions& found, const std::function<void*(const char*)>& find) {
#define PLIMSOLL_FIND(member, symbol, parameters)                         \
  found.member = reinterpret_cast<decltype(found.member)>(find(#symbol)); \
  if (found.member == nullptr) return #symbol;
  PLIMSOLL_UR_FUNCTIONS(PLIMSOLL_FIND)
#undef PLIMSOLL_FIND
  return nullptr;
}

/// A libsycl that contains the runtime leaves out the function that prints parameters. The shared form of the
/// same release still lies beside it, and is never started.
Library load_loader_beside(const detail::Libsycl& libsycl) {
  const std::string path = libsycl.binary.absolute_path();
  detail::os::LoadFailure ignored;
  return Library::load(path.substr(0, path.rfind('/') + 1) + ur_library, ignored);
}

}  // namespace

bool is_only_subscriber() noexcept {
  const char* const subscribers = std::getenv("XPTI_SUBSCRIBERS");
  return is_traced() && subscribers != nullptr && std::strchr(subscribers, ',') == nullptr;
}

// While XPTI is on, the libsycl of 2025 keeps about 1 KB for each memset and memcpy of a queue, for ever. The
// tracer needs only the Unified Runtime's stream, and as a library of its own that has its own switch.
void* replace_trace_switch(const void* caller) noexcept {
  bool is_replaced = false;
  detail::attempt([&] {
    const auto libsycl = detail::loaded_libsycl();
    const auto calling = os::loaded_binary_at(detail::address_of(caller));
    is_replaced = libsycl && calling && calling->bias == libsycl->binary.bias && is_only_subscriber() &&
                  !contains_runtime(*libsycl) && libsycl->can_be_traced();
  });
  bool (*const say_no)() = [] { return false; };
  return is_replaced ? reinterpret_cast<void*>(say_no) : nullptr;
}

std::optional<std::string> find_functions(unsigned major, unsigned minor, Functions& found) {
  const auto libsycl = detail::loaded_libsycl();
  const std::string runtime = fmt::format("the Unified Runtime {}.{}{}", major, minor,
                                          libsycl ? " of " + libsycl->description() : "");
  // Before 0.11, which came with oneAPI 2025.1, some arguments had other places.
  if (major != 0 || minor < 11) return "the program has loaded " + runtime;

  Library loader = Library::if_loaded(ur_library);
  const char* missing = nullptr;
  if (libsycl && contains_runtime(*libsycl)) {
    const detail::os::SymbolTable symbols{libsycl->binary};
    missing = find_all(found, [&](const char* name) { return symbols.find_function(name); });
    if (missing == nullptr) loader = load_loader_beside(*libsycl);
  } else {
    missing = find_all(found, [&](const char* name) { return loader.find(name); });
  }
  if (missing != nullptr)
    return fmt::format("{} lacks {}, or has been stripped of its name", runtime, missing);
  found.print_parameters =
      reinterpret_cast<decltype(found.print_parameters)>(loader.find("urPrintFunctionParams"));
  return std::nullopt;
}

}  // namespace plimsoll::tracer::ur
