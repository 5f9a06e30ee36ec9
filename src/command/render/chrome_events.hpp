#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <set>
#include <string>
#include <system_error>
#include <utility>

namespace plimsoll::detail::report {

/// The list of events in Chrome's JSON format.
class ChromeEvents {
 public:
  struct Place {
    std::uint64_t pid = 0;
    std::uint64_t tid = 0;
    std::uint64_t time_ns = 0;
  };

  explicit ChromeEvents(std::FILE* file) : file_{file}, text_{R"({"displayTimeUnit":"ns","traceEvents":[)"} {}

  /// `name` is JSON already, and `rest` the other members. The format's times are in microseconds.
  template <class... Args>
  void add(char phase, Place place, std::string_view name, fmt::format_string<Args...> rest,
           const Args&... args) {
    constexpr std::size_t batch_bytes = 1 << 16;
    if (text_.size() > batch_bytes) flush();
    const auto end = std::back_inserter(text_);
    fmt::format_to(end, R"({}{{"ph":"{}","pid":{},"tid":{},"ts":{}.{:03},"name":{},)",
                   std::exchange(separator_, ",\n"), phase, place.pid, place.tid, place.time_ns / 1000,
                   place.time_ns % 1000, name);
    fmt::vformat_to(end, rest, fmt::make_format_args(args...));
    text_ += '}';
  }

  /// Hosts and `exec` repeat ids, so a second claim gets one above all that Linux gives.
  std::uint64_t claim_id(std::uint64_t wanted) {
    return wanted != 0 && wanted < first_invented && taken_ids_.insert(wanted).second ? wanted : invent_id();
  }
  std::uint64_t invent_id() { return next_invented_++; }

  void finish() {
    text_ += "\n]}\n";
    flush();
  }

 private:
  static constexpr std::uint64_t first_invented = 10'000'000;

  void flush() {
    if (std::fwrite(text_.data(), 1, text_.size(), file_) != text_.size()) {
      throw std::system_error{errno, std::generic_category()};
    }
    text_.clear();
  }

  std::FILE* file_;
  std::string text_;
  std::string_view separator_ = "\n";
  std::set<std::uint64_t> taken_ids_;
  std::uint64_t next_invented_ = first_invented;
};

}  // namespace plimsoll::detail::report
