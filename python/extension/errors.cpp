#include <cstdio>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

thread_local std::optional<Error>* awaited_misuse = nullptr;

/// The module plimsoll._errors. It is never released.
nb::handle error_makers;

template <class... Arguments>
void raise_as(const char* maker, const Arguments&... arguments) {
  const nb::object error = call_python(nb::getattr(error_makers, maker), arguments...);
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const OutOfMemory& error) {
    const Shortage& shortage = error.shortage();
    raise_as("out_of_memory", to_text(error.what()), shortage.requested_bytes, shortage.budget_bytes,
             shortage.needed_budget_bytes);
  } catch (const Error& error) {
    raise_as("error", to_text(error.what()), static_cast<int>(error.code()));
  }
}

}  // namespace

nb::object to_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error{};
  return nb::steal(decoded);
}

void throw_misuse_of(const std::function<void()>& call) {
  std::optional<Error> misuse;
  std::optional<Error>* const outer = std::exchange(awaited_misuse, &misuse);
  call();
  awaited_misuse = outer;
  if (misuse) throw std::move(*misuse);
}

void bind_errors() {
  error_makers = nb::module_::import_("plimsoll._errors").release();
  nb::register_exception_translator(translate_error);
  // Misuse by other code in the process still goes where it went.
  set_misuse_handler([previous = set_misuse_handler({})](const Error& error) {
    if (awaited_misuse != nullptr) {
      awaited_misuse->emplace(error);
    } else if (previous) {
      previous(error);
    } else {
      std::fprintf(stderr, "plimsoll: %s\n", error.what());
    }
  });
}

}  // namespace plimsoll::python
