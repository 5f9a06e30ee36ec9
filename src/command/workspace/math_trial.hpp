#pragma once

#include <plimsoll/array.hpp>
#include <plimsoll/math/operation.hpp>

#include "command/workspace/math_problem.hpp"
#include "support/base/range.hpp"

namespace plimsoll::detail {

/// The places of a problem's arrays and workspace in one block. Being one, it fits exactly if a request of
/// its size does, so the answer can be had without running.
struct TrialLayout {
  /// `nonzeros` are those of the result of spgemm or spadd.
  TrialLayout(const math::Description& description, std::int64_t nonzeros, const math::Needs& needs);

  Signature signature;
  std::array<std::size_t, slot_count> offsets{};
  Range scratch;
  Range state;
  std::size_t bytes = 0;
};

/// A problem on a device, in memory of its own.
class MathTrial {
 public:
  /// Inputs that `contents` leaves empty are all ones. Throws OutOfMemory.
  MathTrial(const Stream& stream, const math::Description& description, const TrialLayout& layout,
            const HostArrays& contents);

  [[nodiscard]] const math::Arguments& arguments() const noexcept { return arguments_; }
  [[nodiscard]] const math::Workspace& workspace() const noexcept { return workspace_; }
  /// After a run. It waits. Throws Error if a factorisation broke down.
  [[nodiscard]] std::complex<double> result_sum() const;

 private:
  [[nodiscard]] void* place_of(Slot slot) const;
  /// A real transform in place has one type before the run and another after it.
  [[nodiscard]] math::Scalar scalar_in(Slot slot, bool is_before) const;
  void fill(Slot slot, const std::vector<std::byte>& contents) const;
  void check_factorisation() const;

  Stream stream_;
  const math::Description& description_;
  TrialLayout layout_;
  Array<std::byte> block_;
  std::byte* start_;
  math::Arguments arguments_;
  math::Workspace workspace_;
};

}  // namespace plimsoll::detail
