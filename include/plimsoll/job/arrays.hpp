#pragma once

#include <plimsoll/export.h>

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

// The handles that a Job gives out, and the ways in which a step names them. Later releases add members at
// the end of these structs.

namespace plimsoll {
namespace detail::job {
class Core;
}  // namespace detail::job

/// A JobArray of any type. An empty one stands for an argument that is left out.
class PLIMSOLL_API AnyJobArray {
 public:
  [[nodiscard]] std::size_t size_bytes() const noexcept { return bytes_; }
  explicit operator bool() const noexcept { return job_ != 0; }

 protected:
  [[nodiscard]] AnyJobArray part(std::size_t first, std::size_t count, std::size_t element_bytes) const;

 private:
  friend class detail::job::Core;
  std::uint64_t job_ = 0;
  std::size_t index_ = 0;
  std::size_t offset_ = 0;
  std::size_t bytes_ = 0;
};

/// A copyable name for elements that a job will hold. It owns nothing.
template <class T>
class JobArray : public AnyJobArray {
 public:
  JobArray() noexcept = default;

  [[nodiscard]] std::size_t size() const noexcept { return size_bytes() / sizeof(T); }
  /// For lifetimes and for the order of steps, a slice counts as its whole array.
  [[nodiscard]] JobArray slice(std::size_t first, std::size_t count) const {
    return JobArray{part(first, count, sizeof(T))};
  }

 private:
  friend class Job;
  explicit JobArray(const AnyJobArray& any) noexcept : AnyJobArray{any} {}
};

class JobStep {
 public:
  /// Steps count from zero, in the order in which they were added.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }

 private:
  friend class detail::job::Core;
  std::uint64_t job_ = 0;
  std::size_t index_ = 0;
};

/// The one array of a dense matrix, or the three of a CSR matrix.
struct JobMatrix {
  JobMatrix() noexcept = default;
  JobMatrix(const AnyJobArray& dense) noexcept : values{dense} {}
  JobMatrix(const AnyJobArray& offsets, const AnyJobArray& indices, const AnyJobArray& entries) noexcept
      : row_offsets{offsets}, columns{indices}, values{entries} {}

  AnyJobArray row_offsets;
  AnyJobArray columns;
  AnyJobArray values;
};

/// As math::Arguments.
struct JobArguments {
  std::optional<std::complex<double>> alpha{};
  JobMatrix a{};
  JobMatrix b{};
  AnyJobArray x{};
  std::optional<std::complex<double>> beta{};
  JobMatrix c{};
  AnyJobArray y{};
  AnyJobArray pivots{};
  AnyJobArray result{};
};

/// All that a kernel of the caller's touches. An array that it updates is in both lists.
struct JobUses {
  std::vector<AnyJobArray> reads{};
  std::vector<AnyJobArray> writes{};
  std::size_t scratch_bytes = 0;
};

}  // namespace plimsoll
