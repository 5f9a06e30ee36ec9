#pragma once

#include "support/abi/cuda_abi.hpp"

/// The driver's structures that only the tracer reads. tests/tracer/cuda/cuda_hooks_test.cpp holds them
/// against cuda.h.
namespace plimsoll::detail::cu {

constexpr int memory_type_array = 3;
constexpr int operand_pointer = 1;

struct LaunchConfig {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  Handle stream = nullptr;
  void* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct VolumeSide {
  std::size_t x_bytes = 0;
  std::size_t y = 0;
  std::size_t z = 0;
  std::size_t level = 0;
  int memory_type = memory_type_unified;
  void* host = nullptr;
  Pointer device = 0;
  Handle array = nullptr;
  /// Only a copy between peers has it.
  Handle context = nullptr;
  std::size_t pitch = 0;
  std::size_t height = 0;
};

struct Copy3D {
  VolumeSide from;
  VolumeSide to;
  std::size_t width_bytes = 0;
  std::size_t height = 0;
  std::size_t depth = 0;
};

struct BatchOperand {
  int type = operand_pointer;
  /// It may be an array's handle.
  Pointer pointer = 0;
  std::array<std::size_t, 3> layout{};
};

struct BatchCopy3D {
  BatchOperand from;
  BatchOperand to;
  /// It counts elements, which are bytes unless an operand is an array.
  std::array<std::size_t, 3> extent{};
  int access_order = 0;
  unsigned flags = 0;
};

}  // namespace plimsoll::detail::cu
