#include "command/workspace/matrix_market.hpp"

#include <array>
#include <limits>
#include <plimsoll/size.hpp>

#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/base/written_numbers.hpp"
#include "support/os/machine.hpp"
#include "support/trace/input.hpp"

namespace plimsoll::detail {
namespace {

class MarketReader {
 public:
  explicit MarketReader(const std::filesystem::path& path) : input_{path.string()}, lines_{input_} {}

  SparseMatrix read() {
    read_banner();
    read_sizes();
    check_sizes();
    read_entries();
    assemble_rows(entries_, symmetry_, matrix_);
    return std::move(matrix_);
  }

 private:
  enum class Field : std::uint8_t { real, integer, complex, pattern };

  static constexpr std::int64_t longest_side = std::numeric_limits<std::int32_t>::max();
  static constexpr std::int64_t longest_empty_side = std::int64_t{1} << 24U;
  static constexpr std::int64_t most_side_per_entry = 64;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorCode::bad_file, "{}: {}", lines_.place(), fmt::format(format, std::forward<Args>(args)...));
  }

  bool next_line() {
    const bool has_line = lines_.next();
    if (input_.is_cut_off() && (!has_line || lines_.is_unterminated())) refuse("the gzip file is cut off");
    return has_line;
  }

  /// Up to a comment. Words past those that any line may have are only counted.
  void split(std::string_view line) {
    const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\x1a'; };
    word_count_ = 0;
    const char* const end = line.data() + line.size();
    for (const char* at = line.data();; ++word_count_) {
      while (at != end && is_blank(*at)) ++at;
      if (at == end || *at == '%' || *at == '#') return;
      const char* const first = at;
      while (at != end && !is_blank(*at) && *at != '%') ++at;
      if (word_count_ < words_.size()) words_[word_count_] = {first, at};
    }
  }

  bool next_content() {
    while (next_line()) {
      split(lines_.line());
      if (word_count_ > 0) return true;
    }
    return false;
  }

  void expect_words(std::size_t count, std::string_view what) const {
    if (word_count_ == count) return;
    refuse("expected {}, with blanks between numbers, but found {}", what, in_quotes(trimmed(lines_.line())));
  }

  std::size_t one_of(std::string_view word, std::string_view what,
                     std::initializer_list<std::string_view> names) const {
    const auto* found = std::ranges::find(names, lowered(word));
    if (found == names.end()) {
      std::string list;
      for (const std::string_view name : names) list.append(" ").append(name);
      refuse("the banner's {} is {}, but must be one of:{}", what, in_quotes(word), list);
    }
    return static_cast<std::size_t>(found - names.begin());
  }

  void find_banner() {
    constexpr std::string_view example = "%%MatrixMarket matrix coordinate real general";
    while (next_line()) {
      const std::string_view line = trimmed(lines_.line());
      if (line.find('\0') != std::string_view::npos) {
        refuse("this is not UTF-8 text. An archive, such as a .tar.gz, must be unpacked first");
      }
      split(line.substr(std::min(line.find_first_not_of('%'), line.size())));
      if (word_count_ == 0) continue;
      if (lowered(words_[0]) == "matrixmarket" && word_count_ == words_.size()) return;
      if (!line.starts_with('%') || lowered(words_[0]).starts_with("matrixmarket")) {
        refuse("expected a banner such as \"{}\", but found {}", example, in_quotes(line));
      }
    }
    fail(ErrorCode::bad_file, "{}:1: the file has no banner, such as \"{}\"", input_.path(), example);
  }

  void read_banner() {
    find_banner();
    one_of(words_[1], "object", {"matrix"});
    is_array_ = one_of(words_[2], "format", {"coordinate", "array"}) == 1;
    constexpr std::array fields{Field::real, Field::real, Field::integer, Field::complex, Field::pattern};
    field_ = fields.at(one_of(words_[3], "field", {"real", "double", "integer", "complex", "pattern"}));
    symmetry_ = static_cast<MatrixSymmetry>(
        one_of(words_[4], "symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"}));
    if (is_array_ && field_ == Field::pattern) refuse("an array lists values, so it cannot be a pattern");
    matrix_.is_complex = field_ == Field::complex;
  }

  std::int64_t whole(std::size_t word, std::string_view what, std::int64_t least, std::int64_t most) const {
    const std::optional<std::int64_t> value = to_whole(words_[word]);
    if (!value || *value < least || *value > most) {
      refuse("the {} is {}, but must be a whole number from {} to {}", what, in_quotes(words_[word]), least,
             most);
    }
    return *value;
  }

  void read_sizes() {
    if (!next_content()) refuse("the file ends before the line that gives its sizes");
    expect_words(is_array_ ? 2 : 3,
                 is_array_ ? "the counts of rows and columns" : "the counts of rows, columns and entries");
    sizes_line_ = lines_.number();
    const std::int64_t rows = matrix_.rows = whole(0, "count of rows", 0, longest_side);
    const std::int64_t columns = matrix_.columns = whole(1, "count of columns", 0, longest_side);
    if (!is_array_) {
      promised_ = whole(2, "count of entries", 0, std::numeric_limits<std::int64_t>::max());
    } else if (symmetry_ == MatrixSymmetry::general) {
      promised_ = rows * columns;
    } else {
      promised_ = rows * (rows + (symmetry_ == MatrixSymmetry::skew_symmetric ? -1 : 1)) / 2;
    }
  }

  void check_sizes() const {
    if (symmetry_ != MatrixSymmetry::general && matrix_.rows != matrix_.columns) {
      refuse("a matrix with a symmetry must be square, but this is {} x {}", matrix_.rows, matrix_.columns);
    }
    const std::int64_t side = std::max(matrix_.rows, matrix_.columns);
    if (side > longest_empty_side && side / most_side_per_entry > promised_) {
      refuse("{} x {} is too large for {} entries: a side past {} needs one entry for every {} places",
             matrix_.rows, matrix_.columns, promised_, longest_empty_side, most_side_per_entry);
    }
    constexpr std::size_t stored_bytes = sizeof(std::int64_t) + sizeof(std::complex<double>);
    const std::size_t entry_bytes =
        sizeof(MatrixEntry) + (stored_bytes * (symmetry_ == MatrixSymmetry::general ? 1 : 2));
    const std::size_t memory_bytes = os::total_memory_bytes();
    if (static_cast<std::size_t>(promised_) > memory_bytes / entry_bytes) {
      refuse("{} entries take {} bytes each to read, and this machine has {} of memory", promised_,
             entry_bytes, format_size(memory_bytes));
    }
  }

  double real(std::size_t word) const {
    const std::optional<double> value = to_real(words_[word]);
    if (!value) refuse("{} is not a number such as -1.5e3 that a double can hold", in_quotes(words_[word]));
    if (field_ == Field::integer && std::trunc(*value) != *value) {
      refuse("{} is not whole, though the banner's field is integer", in_quotes(words_[word]));
    }
    return *value;
  }

  MatrixEntry listed_entry() const {
    if (field_ == Field::pattern) {
      expect_words(2, "a row and a column");
    } else if (field_ == Field::complex) {
      expect_words(4, "a row, a column, a real part and an imaginary part");
    } else {
      expect_words(3, "a row, a column and a value");
    }
    return {static_cast<std::int32_t>(whole(0, "row", 1, matrix_.rows) - 1),
            static_cast<std::int32_t>(whole(1, "column", 1, matrix_.columns) - 1),
            {word_count_ > 2 ? real(2) : 1, word_count_ > 3 ? real(3) : 0}};
  }

  /// An array runs down each column, from the first row that its symmetry does not imply.
  std::int32_t first_row_of(std::int32_t column) const {
    if (symmetry_ == MatrixSymmetry::general) return 0;
    return symmetry_ == MatrixSymmetry::skew_symmetric ? column + 1 : column;
  }

  MatrixEntry array_entry() {
    expect_words(matrix_.is_complex ? 2 : 1,
                 matrix_.is_complex ? "a real part and an imaginary part" : "one value a line");
    if (next_row_ == matrix_.rows) next_row_ = first_row_of(++next_column_);
    return {next_row_++, next_column_, {real(0), matrix_.is_complex ? real(1) : 0}};
  }

  void check_symmetry(const MatrixEntry& entry) {
    if (entry.row == entry.column) {
      if (symmetry_ == MatrixSymmetry::skew_symmetric && entry.value != 0.0) {
        refuse("the diagonal of a skew-symmetric matrix is zero, but not in row {}", entry.row + 1);
      }
      if (symmetry_ == MatrixSymmetry::hermitian && entry.value.imag() != 0) {
        refuse("the diagonal of a Hermitian matrix is real, but not in row {}", entry.row + 1);
      }
      return;
    }
    // Mirroring a file that lists both triangles would silently double its values.
    (entry.row < entry.column ? line_above_ : line_below_) = lines_.number();
    if (line_above_ != 0 && line_below_ != 0) {
      refuse(
          "line {} is above the diagonal and line {} is below it, but a file with a symmetry lists one "
          "triangle. If it lists both, its banner must say general",
          line_above_, line_below_);
    }
  }

  void keep(const MatrixEntry& entry) {
    // The promise only caps the growth, so a false one costs nothing.
    if (entries_.size() == entries_.capacity()) {
      entries_.reserve(std::min(static_cast<std::size_t>(promised_), (4 * entries_.size()) + 65536));
    }
    entries_.push_back(entry);
  }

  void read_entries() {
    next_row_ = first_row_of(0);
    for (std::int64_t count = 0; count < promised_; ++count) {
      if (!next_content()) {
        refuse("the file ends after {} entries, but line {} promises {}", count, sizes_line_, promised_);
      }
      const MatrixEntry entry = is_array_ ? array_entry() : listed_entry();
      if (symmetry_ != MatrixSymmetry::general) check_symmetry(entry);
      if (!is_array_ || entry.value != 0.0) keep(entry);
    }
    if (next_content()) {
      refuse("{} follows the {} entries that line {} promises", in_quotes(trimmed(lines_.line())), promised_,
             sizes_line_);
    }
  }

  Input input_;
  LineInput lines_;
  std::array<std::string_view, 5> words_;
  std::size_t word_count_ = 0;

  bool is_array_ = false;
  Field field_ = Field::real;
  MatrixSymmetry symmetry_ = MatrixSymmetry::general;
  std::int64_t promised_ = 0;
  std::uint64_t sizes_line_ = 0;

  std::int32_t next_row_ = 0;
  std::int32_t next_column_ = 0;
  std::uint64_t line_above_ = 0;
  std::uint64_t line_below_ = 0;
  std::vector<MatrixEntry> entries_;
  SparseMatrix matrix_;
};

}  // namespace

SparseMatrix read_matrix_market(const std::filesystem::path& path) { return MarketReader{path}.read(); }

}  // namespace plimsoll::detail
