#include "trace/reader.hpp"

#include "base/error.hpp"
#include "trace/codec.hpp"

namespace plimsoll::detail {
namespace {

class BinaryReader final : public TraceReader {
 public:
  explicit BinaryReader(Input input) : TraceReader{std::move(input)} {
    const std::string_view header = input_.peek(trace_magic.size() + 1);
    if (header.size() <= trace_magic.size()) {
      fail(ErrorCode::bad_file, "{}: the trace is cut off inside its header", input_.path());
    }
    if (const auto version = static_cast<std::uint8_t>(header[trace_magic.size()]);
        version != trace_version) {
      fail(ErrorCode::bad_file, "{}: the trace has format version {}, and this Plimsoll reads version {}",
           input_.path(), version, trace_version);
    }
    input_.skip(trace_magic.size() + 1);
  }

  bool next(Event& event) override {
    while (true) {
      record_offset_ = input_.offset();
      ++record_number_;
      const std::string_view bytes = input_.peek(largest_record_bytes);
      if (bytes.empty() || bytes.front() == 0) return stop_at_unwritten();
      if (has_ended_) fail_damaged();
      const auto [status, record_bytes] = codec_.decode(bytes, event);
      if (status == TraceCodec::Status::incomplete) return stop_at_incomplete(bytes);
      if (status == TraceCodec::Status::damaged) fail_damaged();
      input_.skip(record_bytes);
      if (status == TraceCodec::Status::unknown_kind) continue;
      has_ended_ = event.kind == Event::Kind::end;
      return true;
    }
  }

  [[nodiscard]] std::string place() const override {
    return fmt::format("{}: record {} at byte {}", input_.path(), record_number_, record_offset_);
  }

 private:
  [[noreturn]] void fail_damaged() const { fail(ErrorCode::bad_file, "{}: the trace is damaged", place()); }

  /// A killed writer leaves at most one record without its first byte, and then only zeros.
  bool stop_at_unwritten() {
    std::string_view bytes = input_.peek(largest_record_bytes);
    if (!bytes.empty()) refuse_if_records_follow(bytes.substr(0, largest_record_bytes));
    input_.skip(std::min(bytes.size(), largest_record_bytes));
    for (; !(bytes = input_.peek(1)).empty(); input_.skip(bytes.size())) {
      if (bytes.find_first_not_of('\0') != std::string_view::npos) fail_damaged();
    }
    is_cut_off_ = !has_ended_;
    return false;
  }

  /// A damaged length can also make a record seem to run past the end of the file.
  bool stop_at_incomplete(std::string_view bytes) {
    refuse_if_records_follow(bytes);
    is_cut_off_ = true;
    return false;
  }

  /// Two sound records in a row do not happen by chance.
  void refuse_if_records_follow(std::string_view bytes) const {
    const auto sound_bytes = [](std::string_view rest) -> std::size_t {
      Event event;
      const auto decoded =
          rest.empty() ? TraceCodec::Decoded{} : TraceCodec{}.decode(rest.substr(0, 256), event);
      return decoded.status == TraceCodec::Status::event ? decoded.record_bytes : 0;
    };
    for (std::size_t start = 1; start < bytes.size(); ++start) {
      const std::size_t first = bytes[start] != 0 ? sound_bytes(bytes.substr(start)) : 0;
      if (first != 0 && sound_bytes(bytes.substr(start + first)) != 0) fail_damaged();
    }
  }

  TraceCodec codec_;
  std::uint64_t record_number_ = 0;
  std::uint64_t record_offset_ = 0;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<TraceReader> open_trace(const std::string& path) { return open_trace(Input{path}); }

std::unique_ptr<TraceReader> open_trace(Input input) {
  const std::string_view start = input.peek(trace_magic.size()).substr(0, trace_magic.size());
  if (start.empty()) fail(ErrorCode::bad_file, "{}: the file is empty", input.path());
  if (trace_magic.starts_with(start)) return std::make_unique<BinaryReader>(std::move(input));
  return make_csv_reader(std::move(input));
}

}  // namespace plimsoll::detail
