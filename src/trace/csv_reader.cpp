// RMM's allocation log: Thread,Time,Action,Pointer,Size,Stream. Rows are in order, so Time is not read.

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "trace/csv_input.hpp"
#include "trace/reader.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::array<std::string_view, 3> required_columns{"action", "pointer", "size"};

class CsvReader final : public TraceReader {
 public:
  explicit CsvReader(Input input) : TraceReader{std::move(input)}, table_{input_, required_columns} {}

  bool next(Event& event) override {
    if (!table_.next_row()) {
      is_cut_off_ = input_.is_cut_off();
      return false;
    }
    try {
      event = parse_row();
    } catch (const Error&) {
      if (!table_.is_unterminated() || !is_stump()) throw;
      is_cut_off_ = true;
    }
    // Where the gzip stream broke off, even a row that reads well may lack digits.
    is_cut_off_ = is_cut_off_ || (table_.is_unterminated() && input_.is_cut_off());
    return !is_cut_off_;
  }

  [[nodiscard]] std::string place() const override { return table_.place(); }

 private:
  /// Whether more characters could have made the row a sound one.
  [[nodiscard]] bool is_stump() const {
    const std::string_view last =
        table_.cell(std::max({action_, pointer_, size_, stream_ == CsvInput::absent ? 0 : stream_}));
    return table_.compare_width() < 0 || last.empty() || last == "0x" ||
           std::string_view{"(nil)"}.starts_with(last);
  }

  [[nodiscard]] Event parse_row() const {
    if (const int width = table_.compare_width(); width != 0) {
      fail(ErrorCode::bad_file, "{}: the row has {} cells than the header", place(),
           width < 0 ? "fewer" : "more");
    }
    const Event::Kind kind = action();
    return {.kind = kind,
            .stream = stream_ == CsvInput::absent ? 0 : handle(stream_, "stream"),
            .address = kind == Event::Kind::failure ? 0 : handle(pointer_, "pointer"),
            .bytes = kind == Event::Kind::free && table_.cell(size_).empty() ? 0 : size()};
  }

  [[nodiscard]] Event::Kind action() const {
    const std::string word = lowered(table_.cell(action_));
    if (word == "allocate") return Event::Kind::allocate;
    if (word == "free") return Event::Kind::free;
    if (word == "allocate failure") return Event::Kind::failure;
    fail(ErrorCode::bad_file, "{}: the action {} is not allocate, free or allocate failure", place(),
         in_quotes(table_.cell(action_)));
  }

  [[nodiscard]] std::uint64_t handle(std::size_t column, std::string_view what) const {
    const std::string text = lowered(table_.cell(column));
    if (text == "(nil)") return 0;
    if (const auto value = to_unsigned(std::string_view{text}.substr(text.starts_with("0x") ? 2 : 0), 16)) {
      return *value;
    }
    fail(ErrorCode::bad_file, "{}: the {} {} is not a hexadecimal number", place(), what,
         in_quotes(table_.cell(column)));
  }

  [[nodiscard]] std::uint64_t size() const {
    std::string_view text = table_.cell(size_);
    // Spreadsheets write 256.0 or 256,00.
    for (const std::string_view zeros : {".0", ",0", ".00", ",00"}) {
      if (text.ends_with(zeros)) text.remove_suffix(zeros.size());
    }
    if (const auto bytes = to_unsigned(text)) return *bytes;
    if (const auto bytes = to_grouped(text)) return *bytes;
    fail(ErrorCode::bad_file,
         "{}: the size {} is not a whole number of bytes; write plain digits, without separators or an "
         "exponent",
         place(), in_quotes(table_.cell(size_)));
  }

  CsvInput table_;
  std::size_t action_ = table_.column("action");
  std::size_t pointer_ = table_.column("pointer");
  std::size_t size_ = table_.column("size");
  std::size_t stream_ = table_.column("stream");
};

}  // namespace

std::unique_ptr<TraceReader> make_csv_reader(Input input) {
  return std::make_unique<CsvReader>(std::move(input));
}

}  // namespace plimsoll::detail
