#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/trace/event.hpp"

namespace plimsoll::detail {

/// A trace file starts with this, and then with the version in one byte.
constexpr std::string_view trace_magic{"\x89PLIMSOLL trace\n"};
/// This version has one process's records, one after the other.
constexpr std::uint8_t trace_version = 1;
/// This one has the records of a run's processes, in parts that start and end on pages.
constexpr std::uint8_t run_trace_version = 2;
constexpr std::size_t trace_page_bytes = 4096;
constexpr std::size_t largest_record_bytes = std::size_t{1} << 16U;

/// Turns events into records and back. Times and addresses are stored as differences, so one codec sees
/// all the records of a file, in order.
class TraceCodec {
 public:
  enum class Status : std::uint8_t { event, unknown_kind, incomplete, damaged };
  struct Decoded {
    Status status = Status::damaged;
    std::size_t record_bytes = 0;
  };

  /// Replaces `record`. Its first byte is never zero.
  void encode(const Event& event, std::string& record);
  /// Reads the record at the start of `bytes`.
  Decoded decode(std::string_view bytes, Event& event);

 private:
  void count_from(const Event& event) noexcept;

  std::uint64_t time_ns_ = 0;
  Address address_ = 0;
};

}  // namespace plimsoll::detail
