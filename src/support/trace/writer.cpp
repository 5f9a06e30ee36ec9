#include "support/trace/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "support/base/error.hpp"
#include "support/base/rank.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail {
namespace {

/// The parts of a run double up to this, so a process wastes less than it writes and maps little.
constexpr std::size_t usual_window_bytes = std::size_t{1} << 20U;
/// This much stays free at the end of each window, for the notice that the next could not be had.
constexpr std::size_t notice_bytes = 128;

std::string header_of(std::uint8_t version) { return std::string{trace_magic} + static_cast<char>(version); }

/// Runs a step, and puts the trace's name into an error of the system.
template <class Step>
auto on_trace_file(const std::string& path, Step step) {
  try {
    return step();
  } catch (const std::system_error& error) {
    fail_to_write_trace(path, error.code());
  }
}

}  // namespace

std::string expand_trace_name(std::string_view pattern) {
  const auto rank = launched_rank();
  std::string name;
  bool has_rank = false;
  while (!pattern.empty()) {
    const std::string_view field = pattern.substr(0, 2);
    const bool is_number = field == "%r" || field == "%p";
    has_rank = has_rank || field == "%r";
    if (is_number) {
      name += field == "%p" ? std::to_string(os::process_id()) : std::to_string(rank.value_or(Rank{}).index);
    } else {
      name += pattern.front();
    }
    pattern.remove_prefix(is_number || field == "%%" ? 2 : 1);
  }
  std::filesystem::path path = name;
  std::error_code error;
  const bool is_special =
      std::filesystem::is_other(path, error) || std::filesystem::is_directory(path, error);
  if (!rank || rank->count == 1 || has_rank || is_special) return path;
  return path.replace_extension(fmt::format("rank{}{}", rank->index, path.extension().string()));
}

void fail_to_write_trace(const std::string& path, std::error_code reason) {
  fail(ErrorCode::bad_file, "cannot write the trace {}: {}", path, reason.message());
}

TraceWriter::TraceWriter(const std::string& path, const std::function<bool(const Event&)>& keep)
    : path_{path}, own_{std::make_unique<OwnFile>()} {
  on_trace_file(path_, [&] {
    if (!try_to_own()) {
      path_ = fmt::format("{}.{}", path, os::process_id());
      if (!try_to_own()) fail_to_write_trace(path_, std::make_error_code(std::errc::operation_would_block));
    }
    if (keep) skip_kept(keep);
    os::resize(own_->get(), window_offset_);
    if (window_offset_ != 0) return;
    move_window();
    store(header_of(trace_version));
  });
}

TraceWriter TraceWriter::create_run(const std::string& path) {
  // A process of an earlier run may still have the old file mapped, and would die if it were cut.
  if (std::error_code error; is_regular_file(std::filesystem::symlink_status(path, error)))
    std::filesystem::remove(path, error);
  on_trace_file(path, [&] {
    const os::File file = os::open_for_writing(path, os::Opening::create_or_empty);
    std::ranges::copy(header_of(run_trace_version),
                      os::MappedFile::for_writing(file, 0, trace_page_bytes).data());
  });
  return {path, std::optional<std::uint64_t>{0}};
}

TraceWriter::TraceWriter(std::string path, std::optional<std::uint64_t> process)
    : path_{std::move(path)}, process_{process} {
  on_trace_file(path_, [&] { claim_part(0); });
}

TraceWriter::~TraceWriter() {
  // If the file cannot be cut to its records, it keeps a tail of zeros, which readers accept.
  if (own_) attempt([&] { os::resize(own_->get(), window_offset_ + used_bytes_); });
}

void TraceWriter::write(const Event& event) {
  const TraceCodec before = codec_;
  codec_.encode(event, record_);
  if (used_bytes_ + record_.size() + notice_bytes > window_.size()) [[unlikely]] {
    codec_ = before;
    try {
      on_trace_file(path_, [&] { own_ ? move_window() : claim_part(record_.size()); });
    } catch (const Error&) {
      append_if_room({.kind = Event::Kind::notice,
                      .time_ns = event.time_ns,
                      .memory = number_of(Event::Notice::recording_stopped),
                      .text = "the trace could not grow, so its end is missing"});
      throw;
    }
    codec_.encode(event, record_);
  }
  store(record_);
}

const os::File& TraceWriter::OwnFile::get() {
  if (kept.if_open() == nullptr) {
    const os::File file = os::open_for_writing(absolute_path, os::Opening::existing);
    if (file.identity() == kept.identity()) kept.reset(file);
  }
  if (const os::File* file = kept.if_open()) return *file;
  throw std::system_error{std::make_error_code(std::errc::bad_file_descriptor)};
}

bool TraceWriter::try_to_own() {
  own_->kept.reset(os::open_for_writing(path_, os::Opening::create_if_missing));
  std::error_code error;
  own_->absolute_path = std::filesystem::absolute(path_, error);
  return os::try_lock(own_->get());
}

void TraceWriter::skip_kept(const std::function<bool(const Event&)>& keep) {
  const auto mapped = os::MappedFile::for_reading(path_);
  const std::string_view old = mapped.bytes();
  const std::string header = header_of(trace_version);
  if (!old.starts_with(header)) return;
  TraceCodec codec;
  for (std::size_t offset = header.size(); offset < old.size() && old[offset] != 0;) {
    Event event;
    const auto [status, record_bytes] = codec.decode(old.substr(offset, largest_record_bytes), event);
    if (status != TraceCodec::Status::event || !keep(event)) return;
    window_offset_ = offset += record_bytes;
    codec_ = codec;
  }
}

void TraceWriter::move_window() {
  const std::uint64_t end = window_offset_ + used_bytes_;
  const std::uint64_t offset = round_down(end, os::page_bytes());
  const os::File& file = own_->get();
  window_ = os::MappedFile::for_writing(file, offset, usual_window_bytes);
  // If the program has closed the file, only the last window has kept the lock.
  os::try_lock(file);
  window_offset_ = offset;
  used_bytes_ = end - offset;
}

void TraceWriter::claim_part(std::size_t least_bytes) {
  const os::File file = os::open_for_writing(path_, os::Opening::existing);
  os::lock(file);
  // The mapping would keep the lock.
  const ScopeExit unlock{[&] { os::unlock(file); }};
  const std::size_t page_bytes = std::max(trace_page_bytes, os::page_bytes());
  const std::uint64_t offset = round_up(os::size_of(file), page_bytes);
  const std::size_t bytes =
      round_up(std::max(std::min(2 * window_.size(), usual_window_bytes), least_bytes + (4 * notice_bytes)),
               page_bytes);
  // The program needs the disk more than its trace does.
  if (offset + (2 * bytes) > os::free_disk_bytes(file).value_or(UINT64_MAX))
    fail(ErrorCode::bad_file, "the trace {} has taken half of the disk's free space", path_);
  window_ = os::MappedFile::for_writing(file, offset, bytes);
  used_bytes_ = 0;
  codec_ = {};
  if (!process_) process_ = offset / trace_page_bytes;
  append_if_room({.kind = Event::Kind::part, .bytes = bytes, .count = *process_});
}

void TraceWriter::append_if_room(const Event& event) {
  codec_.encode(event, record_);
  if (used_bytes_ + record_.size() <= window_.size()) store(record_);
}

void TraceWriter::store(std::string_view record) noexcept {
  // A reader stops at a first byte of zero, so that byte is stored last.
  char* const place = window_.data() + used_bytes_;
  std::ranges::copy(record.substr(1), place + 1);
  std::atomic_ref{*place}.store(record.front(), std::memory_order_release);
  used_bytes_ += record.size();
}

}  // namespace plimsoll::detail
