#include "library/c_api/boundary.hpp"

#include <array>
#include <cstdio>

namespace {

/// A plain array, because a thread's destructors may still free blocks after a string would be gone.
thread_local std::array<char, 2048> last_error{};
thread_local plimsoll::Shortage last_figures{};

plimsoll_status remember(const char* message, plimsoll_status status,
                         const plimsoll::Shortage& shortage = {}) noexcept {
  last_figures = shortage;
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

plimsoll_status remember_exception() noexcept {
  try {
    throw;
  } catch (const plimsoll::Error& error) {
    return remember(error.what(), static_cast<plimsoll_status>(error.code()));
  } catch (const plimsoll::OutOfMemory& error) {
    return remember(error.what(), PLIMSOLL_OUT_OF_MEMORY, error.shortage());
  } catch (const std::bad_alloc& error) {
    return remember(error.what(), PLIMSOLL_OUT_OF_MEMORY);
  } catch (const std::exception& error) {
    return remember(error.what(), PLIMSOLL_INTERNAL_ERROR);
  } catch (...) {
    return remember("a callback threw an exception", PLIMSOLL_INTERNAL_ERROR);
  }
}

}  // namespace

plimsoll_status plimsoll::c_api::status_of_exception() noexcept {
  const plimsoll_status status = remember_exception();
  // The caller may now free its host memory. That a pointer is foreign is only the answer to a question.
  if (status != PLIMSOLL_FOREIGN_POINTER) detail::finish_host_copies();
  return status;
}

plimsoll::Shortage plimsoll::c_api::last_shortage() noexcept { return last_figures; }

plimsoll::Extent plimsoll::c_api::extent_from(const plimsoll_extent& theirs) {
  // Taken as one row, it could overrun an empty array. Taken as none, it could copy nothing without a word.
  if (theirs.row_bytes != 0 && theirs.rows == 0 && theirs.slices == 0) {
    detail::fail(
        ErrorCode::invalid_argument,
        "the extent has neither rows nor slices: write {{{0}, 1}} for one row, or {{{0}, 0, 1}} for none",
        theirs.row_bytes);
  }
  return {theirs.row_bytes, theirs.rows, std::max<std::size_t>(theirs.slices, 1)};
}

void plimsoll::c_api::refuse_unknown_members(const void* theirs, std::size_t known_bytes,
                                             std::size_t their_bytes) {
  const std::string_view bytes{static_cast<const char*>(theirs), their_bytes};
  if (bytes.find_first_not_of('\0', known_bytes) != std::string_view::npos) {
    detail::fail(ErrorCode::unsupported,
                 "a struct sets a member that Plimsoll {} lacks: load the release that the program was built "
                 "with, or a later one",
                 version());
  }
}

const char* plimsoll_last_error(void) { return last_error.data(); }

plimsoll_status plimsoll_last_shortage(plimsoll_shortage* shortage) {
  namespace c_api = plimsoll::c_api;
  return c_api::guarded([&] {
    c_api::write_struct(c_api::shortage_for_c(last_figures), c_api::required(shortage, "shortage"));
  });
}

const char* plimsoll_version(void) { return plimsoll::version(); }

int plimsoll_version_number(void) { return PLIMSOLL_VERSION_NUMBER; }

const char* plimsoll_status_name(plimsoll_status status) {
  switch (status) {
    case PLIMSOLL_SUCCESS: return "PLIMSOLL_SUCCESS";
    case PLIMSOLL_OUT_OF_MEMORY: return "PLIMSOLL_OUT_OF_MEMORY";
    case PLIMSOLL_INVALID_ARGUMENT: return "PLIMSOLL_INVALID_ARGUMENT";
    case PLIMSOLL_NO_DEVICE: return "PLIMSOLL_NO_DEVICE";
    case PLIMSOLL_UNSUPPORTED: return "PLIMSOLL_UNSUPPORTED";
    case PLIMSOLL_BUDGET_CONFLICT: return "PLIMSOLL_BUDGET_CONFLICT";
    case PLIMSOLL_DRIVER_FAILURE: return "PLIMSOLL_DRIVER_FAILURE";
    case PLIMSOLL_FORKED: return "PLIMSOLL_FORKED";
    case PLIMSOLL_DOUBLE_FREE: return "PLIMSOLL_DOUBLE_FREE";
    case PLIMSOLL_FOREIGN_POINTER: return "PLIMSOLL_FOREIGN_POINTER";
    case PLIMSOLL_INTERIOR_POINTER: return "PLIMSOLL_INTERIOR_POINTER";
    case PLIMSOLL_CORRUPTION: return "PLIMSOLL_CORRUPTION";
    case PLIMSOLL_BAD_FILE: return "PLIMSOLL_BAD_FILE";
    case PLIMSOLL_VIEW_CONFLICT: return "PLIMSOLL_VIEW_CONFLICT";
    case PLIMSOLL_IMPLICIT_MOVE: return "PLIMSOLL_IMPLICIT_MOVE";
    case PLIMSOLL_SINGULAR: return "PLIMSOLL_SINGULAR";
    case PLIMSOLL_INTERNAL_ERROR: return "PLIMSOLL_INTERNAL_ERROR";
  }
  return "an unknown status";
}
