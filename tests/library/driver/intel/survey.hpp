#pragma once

#include <array>
#include <plimsoll/math.hpp>

#include "stand_in/intel/simulation.hpp"

namespace plimsoll::test {

/// What the first run of an operation took besides the workspace that it had declared.
struct Excess {
  math::Needs needs;
  /// Requests for device or shared memory that reached Intel's driver, and for physical pages.
  std::size_t driver_allocations = 0;
  /// The most that it held of the heap.
  std::size_t heap_bytes = 0;
  std::size_t pinned_bytes = 0;

  [[nodiscard]] bool is_none() const { return driver_allocations == 0 && heap_bytes == 0; }
};

/// Runs operations on a simulated card. As nothing is computed there, the operands need no contents. The
/// runtime's pool of USM must be off, or it would hide requests from the driver.
class Survey {
 public:
  Survey(const Stream& stream, std::size_t operand_bytes) : device_{stream.device()}, stream_{stream} {
    for (Array<std::byte>& array : arrays_) array = {device_, operand_bytes, stream_};
  }

  Excess of(const math::Description& description) {
    math::Operation operation{device_, description, {.checks = math::Checks::none}};
    Excess excess{operation.needs()};
    Array<std::byte> scratch{device_, excess.needs.scratch_bytes, stream_};
    Array<std::byte> state{device_, excess.needs.state_bytes, stream_};
    stream_.synchronize();

    const IntelSimulation& driver = intel_simulation();
    const std::size_t allocations = driver.device_allocations + driver.pages;
    const std::size_t pinned_bytes = driver.host_bytes;
    device_.reset_peaks();
    const std::size_t live_bytes = device_.statistics().live_bytes;
    operation.run(stream_, arguments_for(description), {scratch, state});
    stream_.synchronize();
    excess.driver_allocations = driver.device_allocations + driver.pages - allocations;
    excess.heap_bytes = device_.statistics().peak_live_bytes - live_bytes;
    excess.pinned_bytes = driver.host_bytes - pinned_bytes;
    return excess;
  }

 private:
  math::Arguments arguments_for(const math::Description& description) {
    const auto array = [&](std::size_t index) { return static_cast<void*>(arrays_.at(index).data()); };
    // A sparse matrix, and the small operands, lie in one more array.
    const auto part = [&](std::size_t index) {
      return static_cast<void*>(arrays_[3].data() + (index * arrays_[3].size() / 8));
    };
    const math::MatrixOperand a =
        description.a.is_sparse ? math::MatrixOperand{part(0), part(1), array(0)} : array(0);
    using enum math::Kind;
    switch (description.kind) {
      case gemm:
      case symm:
      case hemm:
      case spmm: return {.a = a, .b = array(1), .c = array(2)};
      case gemv:
      case symv:
      case gemv_batch:
      case symv_batch:
      case spmv: return {.a = a, .x = array(1), .y = array(2)};
      case trmv:
      case trsv: return {.a = a, .x = array(1)};
      case trsm:
      case cholesky_solve: return {.a = a, .b = array(1)};
      case syrk:
      case copy: return {.a = a, .c = array(2)};
      case dot: return {.x = array(1), .y = array(2), .result = part(2)};
      case nrm2: return {.x = array(1), .result = part(2)};
      case lu: return {.a = a, .pivots = part(3), .result = part(2)};
      case lu_solve: return {.a = a, .b = array(1), .pivots = part(3)};
      case cholesky: return {.a = a, .result = part(2)};
      case sptranspose: return {.a = a, .c = {part(4), part(5), array(2)}};
      default: return {.x = array(1), .y = array(2)};
    }
  }

  Device device_;
  Stream stream_;
  std::array<Array<std::byte>, 4> arrays_;
};

}  // namespace plimsoll::test
