#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace plimsoll::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& object);

/// One line on standard error that rewrites itself. It appears only on a terminal, and only for long work.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void update(std::string_view activity, double fraction);
  void clear() noexcept;

 private:
  static constexpr std::chrono::milliseconds interval{200};
  std::chrono::steady_clock::time_point next_ = std::chrono::steady_clock::now() + interval;
  bool is_shown_ = false;
};

}  // namespace plimsoll::cli
