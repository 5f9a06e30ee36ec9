#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "support/base/progress.hpp"

namespace plimsoll::cli {

using Json = nlohmann::ordered_json;

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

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
  /// The result calls `update`, and must not outlive this line.
  [[nodiscard]] detail::Progress callback() { return std::bind_front(&ProgressLine::update, this); }

 private:
  static constexpr std::chrono::milliseconds interval{200};
  std::chrono::steady_clock::time_point next_ = std::chrono::steady_clock::now() + interval;
  bool is_shown_ = false;
};

}  // namespace plimsoll::cli
