#pragma once

#include <plimsoll/math/description.hpp>

#include "library/math/shapes.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// The most elements from an array's first to its last. Their bytes, and sums of a few, cannot overflow.
constexpr std::int64_t most_elements = std::int64_t{1} << 48;

/// Checks a description and brings it to the form that Backend::plan describes, apart from what the core
/// composes, such as CSC, and from empty dimensions.
[[nodiscard]] math::Description normal_form(math::Description description);
/// Its part for transforms.
void normalise_fft(math::Description& description);

/// The elements from the first to the last.
[[nodiscard]] std::int64_t span_of(const math::Matrix& dense);
[[nodiscard]] std::int64_t span_of(std::int64_t size, std::int64_t stride);
[[nodiscard]] std::int64_t span_of(const FftSide& side, std::int64_t batch);

/// A product of sizes, which stops growing past most_elements.
[[nodiscard]] constexpr std::int64_t capped_product(std::int64_t a, std::int64_t b) noexcept {
  return b != 0 && a > most_elements / b ? most_elements + 1 : a * b;
}

[[nodiscard]] constexpr bool has_stages(math::Kind kind) noexcept {
  return kind == math::Kind::spgemm || kind == math::Kind::spadd || kind == math::Kind::dense_to_sparse;
}

template <class... Args>
[[noreturn]] void refuse(const math::Description& description, fmt::format_string<Args...> format,
                         Args&&... args) {
  fail(ErrorCode::invalid_argument, "{}: {}", name_of(description.kind),
       fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace plimsoll::detail
