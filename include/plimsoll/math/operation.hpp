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

/// How sparse indices, pivots and the diagonal of a triangle that is solved with are checked. Data that is
/// known to be unchanged is checked once, and any other in each run.
enum class Checks : std::uint8_t {
  /// The caller vouches for the data. A bad index then reads or writes outside the arrays.
  none = 0,
  /// On the device, ahead of the operation. A run with bad data fills its output with NaN, and its Error
  /// comes from the next synchronize, host view of a Buffer, or checked run on the stream. A solve whose
  /// stream
  /// catches up in a moment throws by itself.
  in_stream = 1,
  /// The run waits for its check, and throws before it touches any output. In a graph this is `in_stream`.
  at_once = 2,
  /// Other names for these two.
  diagonal = in_stream,
  indices = at_once,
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
  Checks checks = Checks::in_stream;
  /// For the workspace that it takes from the heap. It is copied.
  std::string_view label{};
  /// A promise that each later run of spgemm finds the columns of `c` as the first left them, which saves
  /// writing them again.
  bool reuses_columns = false;
  /// A promise that a matrix which a run finds at the addresses of the run before is unchanged, unless
  /// values_changed or drop_state has been called. Its state and its check then serve many runs.
  bool assumes_unchanged = false;
};

/// A Description, set up for one device. Every member but assignment is thread-safe.
///
/// State belongs to the arrays of `a` and `b`, and is used again only if they are known to be unchanged: they
/// are Buffers that have not been written, or Options::assumes_unchanged says so. Any other run takes the
/// fastest algorithm that keeps nothing, within the same workspace. So does a run whose state is busy on
/// another stream. Where the caller names the algorithm or gives the state, such runs follow each other.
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

  // The stages of spgemm, spadd and dense_to_sparse, whose result has a size that depends on the data.

  /// An upper bound for count, from dimensions and nonzero counts alone.
  [[nodiscard]] std::int64_t most_nonzeros() const;
  /// Optional, and it waits. It adds the algorithms whose needs show only in the data of `a` and `b`, and
  /// chooses again. It borrows memory from the heap, within the limit.
  void inspect(const Stream& stream, const Arguments& arguments);
  /// Waits, and returns the nonzeros of `c`, of which it takes only the row offsets. Give run the same ones,
  /// and the same state. To give it other patterns of `a` and `b` is an Error. It checks them whatever the
  /// options say. If their indices are unsorted, the state that needs() tells grows by a sorted copy.
  [[nodiscard]] std::int64_t count(const Stream& stream, const Arguments& arguments,
                                   const Workspace& workspace = {});

  /// The state that it keeps now, in the heap or in the caller's memory.
  [[nodiscard]] std::size_t state_bytes() const;
  /// For Options::assumes_unchanged: the values of `a` or `b` have changed, and their patterns have not.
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
