#include "tracer/hooks/loader/python_startup.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>

#include "support/base/error.hpp"
#include "support/os/library.hpp"
#include "tracer/record/recording.hpp"

namespace plimsoll::tracer {

/// The build defines it as the text of python_startup.py.
extern const char* const python_startup_source;

namespace {

using PythonObject = void*;

/// Calls a function of Python's stable interface.
template <class Result = PythonObject, class... Arguments>
Result call_python(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Result (*)(Arguments...)>(os::find_global_symbol(name));
  if (function == nullptr) detail::fail(ErrorCode::unsupported, "this Python lacks {}", name);
  return function(arguments...);
}

bool is_importing_framework() {
  // Any program may look up a symbol of that name.
  if (call_python<int>("Py_IsInitialized") == 0 || call_python<int>("PyGILState_Check") == 0) return false;
  PythonObject modules = call_python("PyImport_GetModuleDict");
  return std::ranges::any_of(std::array{"torch", "cupy", "numba"}, [&](const char* name) {
    return call_python("PyDict_GetItemString", modules, name) != nullptr;
  });
}

/// Takes the text of a notice as bytes, and returns them.
PythonObject give_notice(PythonObject /*self*/, PythonObject text) noexcept {
  detail::attempt([&] {
    notify_once(Event::Notice::own_allocator, call_python<const char*>("PyBytes_AsString", text), true);
    call_python<void>("Py_IncRef", text);
  });
  return text;
}

/// Its objects last as long as the process, so none is released.
void run_startup() {
  // These are PyMethodDef, METH_O and Py_file_input.
  struct Method {
    const char* name;
    PythonObject (*function)(PythonObject, PythonObject);
    int flags;
    const char* documentation;
  };
  constexpr int takes_one_object = 8;
  constexpr int statements = 257;
  static constinit Method notice{"notice", give_notice, takes_one_object, nullptr};

  const std::string folder = std::filesystem::canonical(os::own_binary_path()).parent_path();
  PythonObject names = call_python("PyDict_New");
  const auto define = [&](const char* name, PythonObject value) {
    return value != nullptr && call_python<int>("PyDict_SetItemString", names, name, value) == 0;
  };
  const auto text = [](const char* bytes) { return call_python("PyUnicode_DecodeFSDefault", bytes); };
  const bool is_ready =
      names != nullptr && define("__builtins__", call_python("PyEval_GetBuiltins")) &&
      define("__name__", text("plimsoll run")) && define("VERSION", text(PLIMSOLL_VERSION)) &&
      define("TRACER_FOLDER", text(folder.c_str())) &&
      define("OVERFLOWS", call_python("PyBool_FromLong", run_settings().overflows ? 1L : 0L)) &&
      define("give_notice", call_python("PyCFunction_NewEx", &notice, PythonObject{}, PythonObject{}));
  // A report does not take a frozen module's lines for the user's.
  PythonObject code =
      is_ready ? call_python("Py_CompileString", python_startup_source, "<frozen plimsoll run>", statements)
               : nullptr;
  if (code != nullptr && call_python("PyEval_EvalCode", code, names, names) != nullptr) return;
  // The failure may be the user's interrupt, which the program must still get.
  PythonObject interrupt = *static_cast<PythonObject*>(os::find_global_symbol("PyExc_KeyboardInterrupt"));
  if (call_python<int>("PyErr_ExceptionMatches", interrupt) != 0) call_python<void>("PyErr_SetInterrupt");
  call_python<void>("PyErr_Clear");
  notify_once(Event::Notice::own_allocator,
              "this Python cannot load Plimsoll's adapters, so its frameworks keep their own allocators",
              true);
}

}  // namespace

void notice_python_extension() noexcept {
  static constinit std::atomic<bool> has_run{false};
  if (has_run || !is_traced() || !run_settings().serves_from_heap()) return;
  detail::attempt([] {
    if (is_importing_framework() && !has_run.exchange(true)) run_startup();
  });
}

}  // namespace plimsoll::tracer
