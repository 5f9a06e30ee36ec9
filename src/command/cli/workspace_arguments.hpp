#pragma once

#include <optional>
#include <string>

#include "command/workspace/math_problem.hpp"

namespace plimsoll::cli {

struct WorkspaceArguments {
  using Text = std::optional<std::string>;

  std::string operation;
  Text matrix;
  std::string device = "auto";
  Text budget;
  bool run = false;

  Text size;
  Text nonzeros;
  Text right_hand_sides;
  Text batch;
  Text type;
  Text index;
  Text structure;
  Text triangle;
  bool transpose = false;
  bool adjoint = false;
  bool row_major = false;
  bool real = false;
  bool backward = false;
  bool in_place = false;

  std::string algorithm;
  Text limit;
  bool use_once = false;
};

/// Reads the matrix. An option that the operation would ignore is an Error.
detail::MathProblem problem_of(const WorkspaceArguments& arguments);
/// Such as "float64".
std::string_view name_of(math::Scalar scalar);
/// In the order of math::Kind.
std::vector<std::string_view> operation_names();

}  // namespace plimsoll::cli
