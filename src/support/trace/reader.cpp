#include "support/trace/reader.hpp"

#include <cstdlib>

#include "support/base/error.hpp"
#include "support/os/file.hpp"
#include "support/trace/codec.hpp"

namespace plimsoll::detail {
namespace {

/// Reads both versions: a file of the first is one part that has no end.
class BinaryReader final : public TraceReader {
 public:
  explicit BinaryReader(Input input) : TraceReader{std::move(input)} {
    const std::string_view header = input_.peek(trace_magic.size() + 1);
    if (header.size() <= trace_magic.size()) {
      fail(ErrorCode::bad_file, "{}: the trace is cut off inside its header", input_.path());
    }
    const auto version = static_cast<std::uint8_t>(header[trace_magic.size()]);
    if (version != trace_version && version != run_trace_version) {
      fail(ErrorCode::bad_file,
           "{}: the trace has format version {}, and this Plimsoll reads up to version {}", input_.path(),
           version, run_trace_version);
    }
    input_.skip(trace_magic.size() + 1);
    is_of_run_ = version == run_trace_version;
    if (is_of_run_) part_end_ = trace_page_bytes;
  }

  bool next(Event& event) override {
    while (true) {
      record_offset_ = input_.offset();
      ++record_number_;
      const bool starts_part = record_offset_ == part_end_;
      if (starts_part) {
        // A writer that was killed as it claimed a part leaves pages of zeros.
        part_end_ += trace_page_bytes;
        codec_ = {};
      }
      const std::string_view bytes = peek_in_part(largest_record_bytes);
      if (bytes.empty()) return stop(!starts_part && is_of_run_);
      if (bytes.front() == 0) {
        skip_unwritten();
        --record_number_;
        continue;
      }
      if (has_ended_ && !is_of_run_) fail_damaged();
      const auto [status, record_bytes] = codec_.decode(bytes, event);
      if (status == TraceCodec::Status::incomplete) return stop_at_incomplete(bytes);
      const bool is_part = status == TraceCodec::Status::event && event.kind == Event::Kind::part;
      if (status == TraceCodec::Status::damaged || is_part != starts_part) fail_damaged();
      input_.skip(record_bytes);
      if (is_part) begin_part(event);
      if (is_part || status == TraceCodec::Status::unknown_kind) continue;
      has_ended_ = has_ended_ || event.kind == (is_of_run_ ? Event::Kind::exit : Event::Kind::end);
      event.process = process_;
      return true;
    }
  }

  [[nodiscard]] std::string place() const override {
    return fmt::format("{}: record {} at byte {}", input_.path(), record_number_, record_offset_);
  }

 private:
  [[noreturn]] void fail_damaged() const { fail(ErrorCode::bad_file, "{}: the trace is damaged", place()); }

  std::string_view peek_in_part(std::size_t count) {
    return input_.peek(count).substr(0, part_end_ - input_.offset());
  }

  void begin_part(const Event& part) {
    if (part.bytes == 0 || part.bytes % trace_page_bytes != 0 || part.bytes > UINT32_MAX) fail_damaged();
    part_end_ = record_offset_ + part.bytes;
    process_ = part.count;
  }

  bool stop(bool is_broken) {
    is_cut_off_ = is_broken || !has_ended_;
    return false;
  }

  /// A killed writer leaves at most one record without its first byte, and then only zeros.
  void skip_unwritten() {
    std::string_view bytes = peek_in_part(largest_record_bytes).substr(0, largest_record_bytes);
    if (records_follow(bytes)) fail_damaged();
    input_.skip(bytes.size());

    for (; !(bytes = peek_in_part(1)).empty(); input_.skip(bytes.size())) {
      if (bytes.find_first_not_of('\0') != std::string_view::npos) fail_damaged();
    }
  }

  /// A damaged length can also make a record seem to run past the end of the file.
  bool stop_at_incomplete(std::string_view bytes) {
    if (record_offset_ + bytes.size() == part_end_ || records_follow(bytes)) fail_damaged();
    return stop(true);
  }

  /// Two sound records in a row do not happen by chance.
  static bool records_follow(std::string_view bytes) {
    const auto sound_bytes = [](std::string_view rest) -> std::size_t {
      Event event;
      const auto decoded =
          rest.empty() ? TraceCodec::Decoded{} : TraceCodec{}.decode(rest.substr(0, 256), event);
      return decoded.status == TraceCodec::Status::event ? decoded.record_bytes : 0;
    };
    for (std::size_t start = 1; start < bytes.size(); ++start) {
      const std::size_t first = bytes[start] != 0 ? sound_bytes(bytes.substr(start)) : 0;
      if (first != 0 && sound_bytes(bytes.substr(start + first)) != 0) return true;
    }
    return false;
  }

  TraceCodec codec_;
  std::uint64_t record_number_ = 0;
  std::uint64_t record_offset_ = 0;
  std::uint64_t part_end_ = UINT64_MAX;
  std::uint64_t process_ = 0;
  bool is_of_run_ = false;
  bool has_ended_ = false;
};

bool is_pickle(std::string_view start) noexcept {
  return start.size() >= 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

/// The Python package has turned the snapshot into a trace, and names that in a variable.
Input converted_snapshot(const std::string& path) {
  const auto [device, number] = os::identity_of(path).value_or(os::FileIdentity{});
  const char* trace = std::getenv(fmt::format("PLIMSOLL_SNAPSHOT_{}_{}", device, number).c_str());
  if (trace == nullptr) {
    fail(ErrorCode::bad_file,
         "{}: this is a Python pickle, as PyTorch's memory snapshots are. Plimsoll's Python package reads "
         "those "
         "from a file: run python -m plimsoll report, or python -m plimsoll replay",
         path);
  }
  return {path, trace};
}

}  // namespace

std::unique_ptr<TraceReader> open_trace(const std::string& path) { return open_trace(Input{path}); }

std::unique_ptr<TraceReader> open_trace(Input input) {
  const std::string_view start = input.peek(trace_magic.size()).substr(0, trace_magic.size());
  if (start.empty()) fail(ErrorCode::bad_file, "{}: the file is empty", input.path());
  if (trace_magic.starts_with(start)) return std::make_unique<BinaryReader>(std::move(input));
  if (is_pickle(start)) return std::make_unique<BinaryReader>(converted_snapshot(input.path()));
  return make_csv_reader(std::move(input));
}

}  // namespace plimsoll::detail
