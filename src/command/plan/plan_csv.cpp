// MiniMalloc's format: id,lower,upper,size and optionally alignment, offset and gaps.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "command/plan/plan_table.hpp"
#include "library/planner/validator.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/base/written_numbers.hpp"
#include "support/trace/csv_input.hpp"

namespace plimsoll::detail {
namespace {

/// Nothing for what may have been rounded or may mean two things: a spreadsheet's 1.05E+09, or 1.000.
std::optional<std::int64_t> to_exact_whole(std::string_view text) {
  const std::size_t mark = text.find_first_not_of("+-0123456789");
  if (mark == std::string_view::npos) {
    return text.find_first_of("+-", 1) == std::string_view::npos ? to_whole(text) : std::nullopt;
  }
  if (const auto grouped = to_grouped(text); grouped && *grouped <= INT64_MAX) return *grouped;
  const auto whole = to_whole(text);
  if (!whole || (mark <= 3 && text.substr(mark) == ".000" && *whole != 0)) return std::nullopt;
  const auto count_digits = [](std::string_view part) {
    return std::ranges::count_if(part, [](char c) { return c >= '0' && c <= '9'; });
  };
  const bool shows_all =
      count_digits(text.substr(0, text.find_first_of("eE"))) >= count_digits(std::to_string(*whole));
  return shows_all ? whole : std::nullopt;
}

void append_csv_cell(std::string& row, std::string_view cell) {
  if (cell.find_first_of(",\"") == std::string_view::npos) {
    row += cell;
    return;
  }
  row += '"';
  for (const char c : cell) row.append(c == '"' ? 2 : 1, c);
  row += '"';
}

class PlanCsvReader {
 public:
  explicit PlanCsvReader(Input& input)
      : input_{input},
        csv_{input, std::array<std::string_view, 1>{"size"}},
        id_{column_of({"id", "buffer", "buffer_id"})},
        lower_{column_of({"lower", "begin", "start"})},
        upper_{column_of({"upper", "end"})} {}

  PlanTable read(const Progress& progress) {
    table_.header =
        row_without_offset([&](std::size_t column) { return std::string_view{csv_.header()[column]}; });
    while (csv_.next_row()) {
      if (progress && lines_.size() % 65536 == 0) progress("reading", input_.fraction_read());
      read_row();
    }
    if (input_.is_cut_off()) fail(ErrorCode::bad_file, "{}: the gzip stream is cut off", csv_.place());
    refuse_duplicates();
    refuse_total_row();
    if (const auto flaw = planner::find_flaw_in_problem(table_.buffers)) {
      fail(ErrorCode::bad_file, "{}:{}: buffer {} {}{}", input_.path(), lines_[flaw->buffer],
           in_quotes(table_.ids[flaw->buffer]), flaw->what,
           flaw->other
               ? fmt::format(" {} of line {}", in_quotes(table_.ids[*flaw->other]), lines_[*flaw->other])
               : "");
    }
    if (lines_.empty()) table_.warnings.push_back(input_.path() + ": the table has no buffers");
    return std::move(table_);
  }

 private:
  /// The one column that has one of these names.
  [[nodiscard]] std::size_t column_of(std::initializer_list<std::string_view> names) const {
    const auto is_present = [&](std::string_view name) { return csv_.column(name) != CsvInput::absent; };
    if (const auto count = std::ranges::count_if(names, is_present); count != 1) {
      fail(ErrorCode::bad_file, "{}: the header has {} column named {}", csv_.place(),
           count == 0 ? "no" : "more than one", fmt::join(names, " or "));
    }
    return csv_.column(*std::ranges::find_if(names, is_present));
  }

  template <class CellOf>
  [[nodiscard]] std::string row_without_offset(CellOf cell_of) const {
    std::string row;
    for (std::size_t column = 0; column < csv_.header().size(); ++column) {
      if (column == offset_) continue;
      append_csv_cell(row, cell_of(column));
      row += ',';
    }
    row.pop_back();
    return row;
  }

  [[nodiscard]] std::int64_t whole(std::string_view text, std::size_t column) const {
    if (const auto number = to_exact_whole(text)) return *number;
    const bool is_digits = !text.empty() &&
                           text.find_first_not_of("0123456789", 1) == std::string_view::npos &&
                           text.size() > 18;
    fail(ErrorCode::bad_file, "{}: {} in the column {} {}", csv_.place(), in_quotes(text),
         csv_.header()[column],
         is_digits ? "overflows: numbers must be below 2^63" : "is not a whole number in plain digits");
  }

  [[nodiscard]] std::size_t bytes(std::size_t column) const {
    const std::int64_t number = whole(csv_.cell(column), column);
    if (number < 0) {
      fail(ErrorCode::bad_file, "{}: the {} {} is negative", csv_.place(), csv_.header()[column], number);
    }
    return static_cast<std::size_t>(number);
  }

  /// In a table with the column `end`, spans include their last moment.
  [[nodiscard]] TimeSpan span(std::int64_t lower, std::int64_t upper) const {
    if (!includes_end_) return {lower, upper};
    if (upper < lower)
      fail(ErrorCode::bad_file, "{}: the span from {} to {} is reversed", csv_.place(), lower, upper);
    if (upper == INT64_MAX) fail(ErrorCode::bad_file, "{}: the end {} overflows", csv_.place(), upper);
    return {lower, upper + 1};
  }

  [[nodiscard]] std::vector<TimeSpan> gaps() const {
    std::vector<TimeSpan> gaps;
    const std::string_view text = csv_.cell(gaps_);
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
      end = std::min(text.find(' ', begin), text.size());
      const std::string_view gap = text.substr(begin, end - begin);
      if (gap.empty()) continue;
      const std::size_t dash = gap.find('-', 1);
      if (dash == std::string_view::npos || gap.find('@') != std::string_view::npos) {
        fail(ErrorCode::bad_file, "{}: the gap {} is not of the form lower-upper", csv_.place(),
             in_quotes(gap));
      }
      gaps.push_back(span(whole(gap.substr(0, dash), gaps_), whole(gap.substr(dash + 1), gaps_)));
    }
    return gaps;
  }

  void read_row() {
    if (csv_.compare_width() > 0) {
      fail(ErrorCode::bad_file, "{}: the row has more cells than the header's {}", csv_.place(),
           csv_.header().size());
    }
    for (const std::size_t column : {id_, lower_, upper_, size_}) {
      if (csv_.cell(column).empty()) {
        fail(ErrorCode::bad_file, "{}: the row has no {}", csv_.place(), csv_.header()[column]);
      }
    }
    PlanBuffer buffer{.lifetime = span(whole(csv_.cell(lower_), lower_), whole(csv_.cell(upper_), upper_)),
                      .bytes = bytes(size_),
                      .gaps = gaps()};
    if (!csv_.cell(alignment_).empty()) buffer.alignment = bytes(alignment_);
    if (!csv_.cell(offset_).empty()) buffer.pinned_offset = bytes(offset_);
    table_.buffers.push_back(std::move(buffer));
    table_.ids.emplace_back(csv_.cell(id_));
    table_.rows.push_back(row_without_offset([&](std::size_t column) { return csv_.cell(column); }));
    lines_.push_back(csv_.line_number());
  }

  void refuse_duplicates() const {
    const auto id_of = [&](std::size_t index) { return std::string_view{table_.ids[index]}; };
    std::vector<std::size_t> order(lines_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, id_of);
    if (const auto first = std::ranges::adjacent_find(order, {}, id_of); first != order.end()) {
      fail(ErrorCode::bad_file, "{}:{}: the id {} is a duplicate of that in line {}", input_.path(),
           lines_[first[1]], in_quotes(id_of(*first)), lines_[*first]);
    }
  }

  /// A spreadsheet's row of sums would pass for one more buffer.
  void refuse_total_row() const {
    if (lines_.size() < 3 || lowered(table_.ids.back()).find("total") == std::string::npos) return;
    std::size_t sum = 0;
    for (const PlanBuffer& buffer : table_.buffers) sum += buffer.bytes;
    if (sum != 2 * table_.buffers.back().bytes) return;
    fail(ErrorCode::bad_file,
         "{}:{}: this row is the sum of the others: remove it, or rename it if it is a buffer", input_.path(),
         lines_.back());
  }

  Input& input_;
  CsvInput csv_;
  std::size_t id_;
  std::size_t lower_;
  std::size_t upper_;
  std::size_t size_ = csv_.column("size");
  std::size_t alignment_ = csv_.column("alignment");
  std::size_t offset_ = csv_.column("offset");
  std::size_t gaps_ = csv_.column("gaps");
  bool includes_end_ = upper_ == csv_.column("end");
  PlanTable table_;
  std::vector<std::uint64_t> lines_;
};

}  // namespace

PlanTable read_plan_csv(Input input, const Progress& progress) { return PlanCsvReader{input}.read(progress); }

}  // namespace plimsoll::detail
