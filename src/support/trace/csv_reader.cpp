// RMM's allocation log: Thread,Time,Action,Pointer,Size,Stream. Rows are in order, whatever Time says.

#include <algorithm>
#include <array>

#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/trace/csv_input.hpp"
#include "support/trace/reader.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::array<std::string_view, 3> required_columns{"action", "pointer", "size"};

/// Reads a time such as 12:34:56.789, and counts from midnight.
std::optional<std::uint64_t> time_of_day_ns(std::string_view text) {
  if (text.size() < 8 || text[2] != ':' || text[5] != ':') return std::nullopt;
  std::string digits{text.substr(std::min<std::size_t>(text.size(), 9))};
  digits.resize(9, '0');
  const auto hours = to_unsigned(text.substr(0, 2));
  const auto minutes = to_unsigned(text.substr(3, 2));
  const auto seconds = to_unsigned(text.substr(6, 2));
  const auto fraction = to_unsigned(digits);
  if (!hours || !minutes || !seconds || !fraction) return std::nullopt;
  return (((((*hours * 60) + *minutes) * 60) + *seconds) * 1'000'000'000) + *fraction;
}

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
      event.time_ns = advance_time();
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
  /// Says whether more characters could have made the row a sound one.
  [[nodiscard]] bool is_stump() const {
    const std::string_view last =
        table_.cell(std::max({action_, pointer_, size_, stream_ == CsvInput::absent ? 0 : stream_}));
    return table_.compare_width() < 0 || last.empty() || last == "0x" ||
           std::string_view{"(nil)"}.starts_with(last);
  }

  /// Only a report's picture needs times, so a row without a sound one comes a microsecond after the last.
  std::uint64_t advance_time() {
    constexpr std::uint64_t day_ns = std::uint64_t{86'400} * 1'000'000'000;
    const auto now = time_ == CsvInput::absent ? std::nullopt : time_of_day_ns(table_.cell(time_));
    if (!now) return elapsed_ns_ += 1000;
    const std::uint64_t step_ns = (*now + day_ns - (latest_of_day_ns_.value_or(*now) % day_ns)) % day_ns;
    if (step_ns > day_ns / 2) return elapsed_ns_;  // Threads log a little out of order.
    latest_of_day_ns_ = now;
    return elapsed_ns_ += step_ns;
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
  std::size_t time_ =
      std::ranges::count(table_.header(), "time") == 1 ? table_.column("time") : CsvInput::absent;
  std::optional<std::uint64_t> latest_of_day_ns_;
  std::uint64_t elapsed_ns_ = 0;
};

}  // namespace

std::unique_ptr<TraceReader> make_csv_reader(Input input) {
  return std::make_unique<CsvReader>(std::move(input));
}

}  // namespace plimsoll::detail
