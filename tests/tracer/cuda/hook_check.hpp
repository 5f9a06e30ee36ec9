#pragma once

#include <type_traits>

#include "tracer/interpose/hook.hpp"

namespace plimsoll::test {

template <class Type>
using Target = std::remove_cv_t<std::remove_pointer_t<Type>>;

/// Passed the same way. Ours may be a pointer to void, or to the first members of a structure.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  if constexpr (!std::is_pointer_v<Ours> || !std::is_pointer_v<Theirs>) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  } else if constexpr (std::is_void_v<Target<Ours>> || std::is_function_v<Target<Ours>>) {
    return true;
  } else if constexpr (std::is_class_v<Target<Ours>>) {
    return sizeof(Target<Ours>) <= sizeof(Target<Theirs>);
  } else {
    return is_passed_alike<Target<Ours>, Target<Theirs>>();
  }
}

template <class... Ours, class Result, class... Theirs>
constexpr bool has_parameters_of(tracer::Status (* /*ours*/)(Ours...), Result (* /*theirs*/)(Theirs...)) {
  return sizeof(Result) == sizeof(tracer::Status) && (is_passed_alike<Ours, Theirs>() && ...);
}

/// A handler's first parameter is not the vendor's.
template <class First, class... Ours, class Theirs>
constexpr bool handles(tracer::Status (* /*handler*/)(First, Ours...), Theirs theirs) {
  return has_parameters_of(static_cast<tracer::Status (*)(Ours...)>(nullptr), theirs);
}

}  // namespace plimsoll::test

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_CHECK_IMPORT(member, symbol, parameters)                                             \
  static_assert(                                                                                      \
      plimsoll::test::has_parameters_of(static_cast<plimsoll::tracer::Status(*) parameters>(nullptr), \
                                        static_cast<decltype(&::symbol)>(nullptr)));
// NOLINTEND(bugprone-macro-parentheses)
