#include "math/data_checks.hpp"

#include <algorithm>
#include <vector>

#include "math/normal_form.hpp"
#include "math/numbers.hpp"

namespace plimsoll::detail {
namespace {

bool divides_by_diagonal(const math::Description& description) {
  using enum math::Kind;
  const math::Kind kind = description.kind;
  return !is_unit(description.a) && (kind == trsv || kind == trsm || kind == lu_solve ||
                                     kind == cholesky_solve || kind == sptrsv || kind == sptrsm);
}

/// Reads an array on the device through a window that moves forward.
template <class T>
class Window {
 public:
  Window(const Workshop& workshop, const Call& call, const void* array, std::int64_t size,
         std::int64_t step = 1)
      : workshop_{workshop}, call_{call}, array_{address_of(array)}, size_{size}, step_{step} {}

  T operator[](std::int64_t index) {
    if (static_cast<std::size_t>(index - first_) >= elements_.size()) move_to(index);
    return elements_[static_cast<std::size_t>(index - first_)];
  }

 private:
  void move_to(std::int64_t index) {
    constexpr std::int64_t most = std::int64_t{1} << 20;
    first_ = index;
    elements_.resize(static_cast<std::size_t>(std::min(most, size_ - index)));
    const std::size_t pitch = static_cast<std::size_t>(step_) * sizeof(T);
    const Address to = address_of(elements_.data());
    const Address from = array_ + (static_cast<std::size_t>(index) * pitch);
    workshop_.download(call_, step_ == 1 ? Copy{to, from, elements_.size() * sizeof(T)}
                                         : Copy{to, from, sizeof(T), elements_.size(), sizeof(T), pitch});
  }

  const Workshop& workshop_;
  const Call& call_;
  Address array_;
  std::int64_t size_;
  std::int64_t step_;
  std::int64_t first_ = 0;
  std::vector<T> elements_;
};

struct Inspector {
  const Workshop& workshop;
  const math::Description& d;
  const Call& call;

  [[noreturn]] void singular(std::int64_t row, std::string_view how) const {
    fail(ErrorCode::singular,
         "{}: the triangle is singular: row {} of {}, counted from 0, has {} on the diagonal",
         name_of(d.kind), row, d.a.rows, how);
  }

  /// Calls `found(row, place)` for each row's diagonal entry, with -1 if it has none.
  template <class I>
  void walk(std::string_view name, const math::Matrix& m, const MatrixArrays& arrays,
            const std::function<void(std::int64_t, std::int64_t)>& found) const {
    const bool may_be_unsorted =
        m.structure == math::Structure::general && (d.kind == math::Kind::spmv || d.kind == math::Kind::spmm);
    Window<I> offsets{workshop, call, arrays.row_offsets, m.rows + 1};
    Window<I> columns{workshop, call, arrays.columns, m.nonzeros};
    std::vector<std::int64_t> unsorted;
    std::int64_t place = offsets[0];
    if (place != 0) refuse(d, "{}.row_offsets begins with {}: indices start at 0", name, place);
    for (std::int64_t row = 0; row < m.rows; ++row) {
      const std::int64_t end = offsets[row + 1];
      if (end < place || end > m.nonzeros) {
        refuse(d, "{}.row_offsets[{}] is {}, and must be from {} to {}", name, row + 1, end, place,
               m.nonzeros);
      }
      std::int64_t diagonal = -1;
      unsorted.clear();
      for (std::int64_t before = -1; place < end; ++place) {
        const std::int64_t column = columns[place];
        if (column < 0 || column >= m.columns) {
          refuse(d, "{}.columns[{}], in row {}, is {}, and the matrix has {} columns", name, place, row,
                 column, m.columns);
        }
        if (column <= before && !may_be_unsorted) {
          refuse(d, "{}.columns[{}], in row {}, is {} and follows {}: columns must ascend", name, place, row,
                 column, before);
        }
        if (may_be_unsorted) unsorted.push_back(column);
        if (column == row) diagonal = place;
        before = column;
      }
      std::ranges::sort(unsorted);
      if (const auto twice = std::ranges::adjacent_find(unsorted); twice != unsorted.end()) {
        refuse(d, "row {} of {} has column {} twice", row, name, *twice);
      }
      if (found) found(row, diagonal);
    }
    if (place != m.nonzeros)
      refuse(d, "{}.row_offsets ends with {}, not with {} nonzeros", name, place, m.nonzeros);
  }

  void pattern(std::string_view name, const math::Matrix& m, const MatrixArrays& arrays,
               const std::function<void(std::int64_t, std::int64_t)>& found = {}) const {
    with_type(m.index, [&]<class I>(I) { walk<I>(name, m, arrays, found); });
  }

  template <class T>
  void diagonal() const {
    if (!d.a.is_sparse) {
      Window<T> values{workshop, call, call.a.values, d.a.rows, d.a.leading + 1};
      for (std::int64_t row = 0; row < d.a.rows; ++row) {
        if (is_zero(values[row])) singular(row, "a zero");
      }
      return;
    }
    Window<T> values{workshop, call, call.a.values, d.a.nonzeros};
    pattern("a", d.a, call.a, [&](std::int64_t row, std::int64_t place) {
      if (place < 0) singular(row, "no entry");
      if (is_zero(values[place])) singular(row, "a zero");
    });
  }

  void pivots() const {
    Window<std::int64_t> rows{workshop, call, call.pivots, d.a.rows};
    for (std::int64_t row = 0; row < d.a.rows; ++row) {
      if (rows[row] < 1 || rows[row] > d.a.rows) {
        refuse(d, "pivots[{}] is {}, and must be from 1 to {}", row, rows[row], d.a.rows);
      }
    }
  }
};

}  // namespace

bool has_data_checks(const math::Description& description, math::Checks checks) noexcept {
  return (checks >= math::Checks::diagonal && divides_by_diagonal(description)) ||
         (checks >= math::Checks::indices && description.a.is_sparse);
}

void check_data(const Workshop& workshop, const math::Description& description, math::Checks checks,
                const Call& call) {
  const Inspector inspector{workshop, description, call};
  if (divides_by_diagonal(description)) {
    with_type(description.scalar, [&]<class T>(T) { inspector.diagonal<T>(); });
  } else {
    inspector.pattern("a", description.a, call.a);
  }
  if (checks < math::Checks::indices) return;
  if (has_stages(description.kind)) inspector.pattern("b", description.b, call.b);
  if (description.kind == math::Kind::lu_solve) inspector.pivots();
}

}  // namespace plimsoll::detail
