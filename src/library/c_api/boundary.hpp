#pragma once

#include <plimsoll/plimsoll.h>

#include <algorithm>
#include <cstring>
#include <plimsoll/plimsoll.hpp>

#include "support/base/error.hpp"
#include "support/base/range.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct plimsoll_device {
  plimsoll::Device value;
};
struct plimsoll_stream {
  plimsoll::Stream value;
};
struct plimsoll_arena {
  plimsoll::Arena value;
};
struct plimsoll_shared_range {
  plimsoll::SharedRange value;
};
struct plimsoll_buffer {
  plimsoll::detail::RawBuffer value;
};
struct plimsoll_hold {
  std::shared_ptr<void> value;
};
struct plimsoll_graph_pool {
  plimsoll::GraphPool value;
  std::unique_ptr<plimsoll::GraphPool::Attachment> attachment{};
};
// NOLINTEND(readability-identifier-naming)

/// What every call needs on its way from C to C++ and back.
namespace plimsoll::c_api {

/// Turns the exception in flight into a status, and keeps its message for plimsoll_last_error.
plimsoll_status status_of_exception() noexcept;

/// Of this thread's last failure.
Shortage last_shortage() noexcept;

template <class Body>
plimsoll_status guarded(Body body) noexcept {
  try {
    body();
    return PLIMSOLL_SUCCESS;
  } catch (...) {
    return status_of_exception();
  }
}

inline std::optional<bool> choice_of(std::size_t value, const char* name) {
  if (value > PLIMSOLL_OFF) {
    detail::fail(ErrorCode::invalid_argument,
                 "{} is {}, and not PLIMSOLL_DEFAULT, PLIMSOLL_ON or PLIMSOLL_OFF", name, value);
  }
  return value == PLIMSOLL_DEFAULT ? std::nullopt : std::optional{value == PLIMSOLL_ON};
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]] {
    detail::fail(ErrorCode::invalid_argument, "the argument {} is null", name);
  }
  return *pointer;
}

inline const Device& device_of(const plimsoll_device* device) { return required(device, "device").value; }
inline const Stream& stream_of(const plimsoll_stream* stream) { return required(stream, "stream").value; }

inline plimsoll_block block_for_c(const Block& ours) {
  return {detail::pointer_to(ours.id), ours.buffer, ours.offset, ours.bytes};
}

Extent extent_from(const plimsoll_extent& theirs);

inline plimsoll_shortage shortage_for_c(const Shortage& ours) {
  return {sizeof(plimsoll_shortage), ours.requested_bytes, ours.budget_bytes, ours.needed_budget_bytes};
}

/// `last` is the highest value of the C++ enum.
template <class Enum>
Enum enumerator(unsigned value, Enum last, const char* name) {
  if (value > static_cast<unsigned>(last))
    detail::fail(ErrorCode::invalid_argument, "there is no {} {}", name, value);
  return static_cast<Enum>(value);
}

/// The bytes of a struct that both the caller and this release know.
template <class T>
std::size_t shared_bytes(const T& theirs) {
  constexpr std::size_t implausible_bytes = 4096;
  if (theirs.struct_size <= sizeof(theirs.struct_size) || theirs.struct_size > implausible_bytes) {
    detail::fail(ErrorCode::invalid_argument, "struct_size is {}: initialise the struct with its _INIT macro",
                 theirs.struct_size);
  }
  return std::min(theirs.struct_size, sizeof(T));
}

/// Throws if the caller has set a member of a later release, which lies past `known_bytes`.
void refuse_unknown_members(const void* theirs, std::size_t known_bytes, std::size_t their_bytes);

/// Members that the caller does not know are zero, which always means the default.
template <class T>
T read_struct(const T* theirs) {
  T ours{};
  if (theirs == nullptr) return ours;
  std::memcpy(&ours, theirs, shared_bytes(*theirs));
  if (ours.struct_size > sizeof(T)) refuse_unknown_members(theirs, sizeof(T), ours.struct_size);
  return ours;
}

template <class T>
void write_struct(T ours, T& theirs) {
  ours.struct_size = theirs.struct_size;
  std::memcpy(&theirs, &ours, shared_bytes(theirs));
}

/// Hands the caller a new handle to what `make` returns.
template <class Handle, class Make>
plimsoll_status create(Handle** out, const char* name, Make make) noexcept {
  return guarded([&] {
    Handle*& result = required(out, name);
    result = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new)
  });
}

}  // namespace plimsoll::c_api
