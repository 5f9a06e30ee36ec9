#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <plimsoll/device.hpp>
#include <plimsoll/math/arguments.hpp>
#include <plimsoll/math/description.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace plimsoll {
namespace detail {
class OperationCore;
}  // namespace detail

namespace math {

/// What one algorithm needs. A run with this much takes no other memory on the device.
struct Needs {
  std::string algorithm;
  /// For one run.
  std::size_t scratch_bytes = 0;
  /// Kept between runs: an analysis, a transposed copy, a table.
  std::size_t state_bytes = 0;
  /// Of both.
  std::size_t alignment = 256;
  /// What the vendor's library keeps for this operation, such as FFT tables. It is on the budget already.
  std::size_t vendor_bytes = 0;
};

/// What is checked in the data itself, whenever an operation first sees a matrix or its new values. A check
/// waits for the stream, and is left out while the stream captures a graph.
enum class Checks : std::uint8_t {
  none = 0,
  /// That a triangle which is solved with has no zero on its diagonal.
  diagonal = 1,
  /// Also that CSR indices and pivots are in range and in order.
  indices = 2,
};

/// Later releases add members at the end.
struct Options {
  /// The most scratch and state together.
  std::size_t limit_bytes = SIZE_MAX;
  std::size_t state_limit_bytes = SIZE_MAX;
  /// Keep no state, and spend no time on what only pays over many runs.
  bool use_once = false;
  /// One of Operation::algorithms, in place of the fastest that fits.
  std::string_view algorithm{};
  Checks checks = Checks::diagonal;
  /// For the workspace that it takes from the heap. It is copied.
  std::string_view label{};
  /// A promise that each later run of spgemm finds the columns of `c` as the first left them, which saves
  /// writing them again.
  bool reuses_columns = false;
};

/// A Description, set up for one device. Every member but assignment is thread-safe. Runs that share state
/// follow each other, on whichever streams.
///
/// State belongs to the arrays of `a` and `b`. It is made again when a run names other ones, or a Buffer that
/// has been written. Any other array is known only by its address: if it changes in place, or is freed and
/// another takes its place, say so with values_changed or drop_state.
class PLIMSOLL_API Operation {
 public:
  /// An empty handle, to be assigned later.
  Operation() noexcept;
  /// Touches no data. It chooses the fastest algorithm within the limits, or throws OutOfMemory. What the
  /// vendor's library keeps is taken now, and charged to the budget.
  Operation(const Device& device, const Description& description, const Options& options = {});
  Operation(Operation&&) noexcept;
  Operation& operator=(Operation&&) noexcept;
  /// It may wait for its runs, if a vendor's library keeps tables for it.
  ~Operation();

  /// Of the chosen algorithm: enough for any data of these dimensions and nonzero counts.
  [[nodiscard]] Needs needs() const;
  /// All that it could use, whatever the limits, fastest first.
  [[nodiscard]] std::vector<Needs> algorithms() const;
  /// Chooses again, and drops the state. If it throws, nothing has changed.
  void choose(const Options& options);

  /// Queues the operation. What can be known beforehand is refused before any output is touched. If the heap
  /// is to give the workspace and has too little, a leaner algorithm is chosen.
  void run(const Stream& stream, const Arguments& arguments, const Workspace& workspace = {});

  // The stages of spgemm and spadd, whose result has a size that depends on the data.

  /// An upper bound for count, from dimensions and nonzero counts alone.
  [[nodiscard]] std::int64_t most_nonzeros() const;
  /// Optional, and it waits. It adds the algorithms whose needs show only in the data of `a` and `b`, and
  /// chooses again. It borrows memory from the heap, within the limit.
  void inspect(const Stream& stream, const Arguments& arguments);
  /// Waits, and returns the nonzeros of `c`, of which it takes only the row offsets. Give run the same ones,
  /// the same patterns of `a` and `b`, and the same state.
  [[nodiscard]] std::int64_t count(const Stream& stream, const Arguments& arguments,
                                   const Workspace& workspace = {});

  /// The state that it keeps now, in the heap or in the caller's memory.
  [[nodiscard]] std::size_t state_bytes() const;
  /// The values of `a` or `b` have changed in place, and their patterns have not.
  void values_changed();
  /// Forgets the data. State in the heap is freed in stream order, so no graph may still use it. The pressure
  /// callback may call this and state_bytes: there they pass over operations that are at work.
  void drop_state();

  /// The form of run behind math::run in sycl_math.hpp. `events` is a `std::vector<sycl::event>*`: those
  /// to wait for, and afterwards those that end the run.
  void run_with_events(const Stream& stream, const Arguments& arguments, const Workspace& workspace,
                       void* events);

  explicit operator bool() const noexcept { return core_ != nullptr; }

 private:
  friend struct detail::OperandAccess;
  std::unique_ptr<detail::OperationCore> core_;
};

}  // namespace math
}  // namespace plimsoll
