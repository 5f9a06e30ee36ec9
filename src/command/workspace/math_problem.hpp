#pragma once

#include <optional>
#include <plimsoll/stream.hpp>
#include <vector>

#include "command/workspace/matrix_market.hpp"
#include "library/math/signature.hpp"

namespace plimsoll::detail {

/// An operation with data that is made up wherever a file does not give it.
struct MathProblem {
  /// In normal form. A sparse `b` has the arrays of `a`.
  math::Description description;
  /// It is `a`, or `x` where there is no `a`. Without it a dense `a` is all ones, with n + 1 on the diagonal
  /// if it is to be factored, and a sparse one is a band of ones.
  std::optional<SparseMatrix> matrix;
};

/// Whether a vector operation takes every place of the matrix, and not only its nonzeros.
[[nodiscard]] inline bool is_vector(const SparseMatrix& matrix) noexcept {
  return matrix.rows == 1 || matrix.columns == 1;
}

/// The contents of the arrays that the problem gives, by slot. The others are empty.
using HostArrays = std::array<std::vector<std::byte>, slot_count>;

/// The solves get the factors of `a`, which a host device other than `busy` works out.
[[nodiscard]] HostArrays contents_of(const MathProblem& problem, const Device& busy);

}  // namespace plimsoll::detail
