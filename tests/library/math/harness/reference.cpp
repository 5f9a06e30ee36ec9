#include "library/math/harness/reference.hpp"

#include <algorithm>
#include <numbers>

namespace plimsoll::test {
namespace {

/// Adds up multiples of rows.
class RowSum {
 public:
  explicit RowSum(std::int64_t columns) : cells_(columns) {}

  void add(Number factor, const std::vector<Entry>& row) {
    const double size = magnitude(factor);
    for (const Entry& entry : row) {
      Cell& cell = cells_[entry.column];
      if (cell.terms++ == 0) used_.push_back(entry.column);
      cell.value += factor * entry.value;
      cell.size += size * magnitude(entry.value);
      cell.inherited_slack += size * entry.slack;
    }
  }

  std::vector<Entry> take() {
    if (!std::ranges::is_sorted(used_)) std::ranges::sort(used_);
    std::vector<Entry> row;
    row.reserve(used_.size());
    for (const std::int64_t column : used_) {
      Cell& cell = cells_[column];
      row.push_back({column, cell.value, cell.inherited_slack + (cell.size * slack_of_sum(cell.terms))});
      cell = {};
    }
    used_.clear();
    return row;
  }

 private:
  struct Cell {
    Number value;
    double size = 0;
    double inherited_slack = 0;
    std::int64_t terms = 0;
  };
  std::vector<Cell> cells_;
  std::vector<std::int64_t> used_;
};

/// Splits by the smallest factor, and sums directly where there is none. `roots` has all those of unity.
std::vector<Number> spectrum_of(const Number* first, std::size_t step, std::size_t length,
                                const std::vector<Number>& roots) {
  if (length == 1) return {*first};
  std::size_t factor = 2;
  while (length % factor != 0) ++factor;
  std::vector<Number> spectrum(length);
  const std::size_t root_step = roots.size() / length;
  for (std::size_t part = 0; part < factor; ++part) {
    const auto inner = spectrum_of(first + (part * step), step * factor, length / factor, roots);
    for (std::size_t k = 0, place = 0, power = 0; k < length; ++k) {
      spectrum[k] += inner[place] * roots[power * root_step];
      if (++place == inner.size()) place = 0;
      power += part;
      if (power >= length) power -= length;
    }
  }
  return spectrum;
}

}  // namespace

std::int64_t Table::nonzeros() const {
  std::int64_t count = 0;
  for (const auto& row : rows) count += std::ssize(row);
  return count;
}

void Table::for_each(const std::function<void(std::int64_t, Entry&)>& visit) {
  for (std::int64_t row = 0; row < height(); ++row) {
    for (Entry& entry : rows[row]) visit(row, entry);
  }
}

Table full_table(std::int64_t rows, std::int64_t columns) {
  std::vector<Entry> row(columns);
  for (std::int64_t column = 0; column < columns; ++column) row[column].column = column;
  return {columns, std::vector<std::vector<Entry>>(rows, row)};
}

Table turned(const Table& table, math::Transpose how) {
  if (how == math::Transpose::none) return table;
  Table result{table.height(), std::vector<std::vector<Entry>>(table.columns)};
  for (std::int64_t row = 0; row < table.height(); ++row) {
    for (const auto& [column, value, slack] : table.rows[row]) {
      result.rows[column].push_back({row, how == math::Transpose::adjoint ? std::conj(value) : value, slack});
    }
  }
  return result;
}

bool is_read(const math::Matrix& marks, std::int64_t row, std::int64_t column) {
  if (marks.structure == math::Structure::general) return true;
  if (row == column) return marks.structure != math::Structure::unit_triangular;
  return (row > column) == (marks.triangle == math::Triangle::lower);
}

Table as_marked(Table stored, const math::Matrix& marks) {
  using enum math::Structure;
  if (marks.structure == general && marks.transpose == math::Transpose::none) return stored;
  if (marks.structure == general) return turned(stored, marks.transpose);
  Table whole = full_table(stored.height(), 0);
  whole.columns = stored.columns;
  stored.for_each([&](std::int64_t row, const Entry& entry) {
    if (!is_read(marks, row, entry.column)) return;
    whole.rows[row].push_back(entry);
    if (row == entry.column) return;
    if (marks.structure == symmetric) whole.rows[entry.column].push_back({row, entry.value});
    if (marks.structure == hermitian) whole.rows[entry.column].push_back({row, std::conj(entry.value)});
  });
  for (std::int64_t row = 0; marks.structure == unit_triangular && row < whole.height(); ++row) {
    whole.rows[row].push_back({row, 1});
  }
  return as_marked(std::move(whole), math::Matrix{}.with(marks.transpose));
}

Table product_of(const Table& a, const Table& b) {
  Table result{b.columns};
  result.rows.reserve(a.rows.size());
  RowSum sum{b.columns};
  for (const auto& row : a.rows) {
    for (const Entry& entry : row) sum.add(entry.value, b.rows[entry.column]);
    result.rows.push_back(sum.take());
  }
  return result;
}

Table sum_of(Number alpha, const Table& a, Number beta, const Table& b) {
  Table result{a.columns};
  result.rows.reserve(a.rows.size());
  RowSum sum{a.columns};
  for (std::int64_t row = 0; row < a.height(); ++row) {
    sum.add(alpha, a.rows[row]);
    sum.add(beta, b.rows[row]);
    result.rows.push_back(sum.take());
  }
  return result;
}

Table times(Number alpha, Table table) {
  table.for_each([&](std::int64_t, Entry& entry) {
    entry.value *= alpha;
    entry.slack *= magnitude(alpha);
  });
  return table;
}

void transform(std::vector<Number>& values, const std::array<std::int64_t, 3>& lengths) {
  std::size_t step = values.size();
  for (const std::size_t length : lengths) {
    std::vector<Number> roots(length);
    for (std::size_t k = 0; k < length; ++k) {
      roots[k] =
          std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length));
    }
    step /= length;
    for (std::size_t start = 0; length > 1 && start < values.size(); ++start) {
      if (start / step % length != 0) continue;
      const std::vector<Number> line = spectrum_of(&values[start], step, length, roots);
      for (std::size_t k = 0; k < length; ++k) values[start + (k * step)] = line[k];
    }
  }
}

}  // namespace plimsoll::test
