#pragma once

#include <chrono>
#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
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

/// A file that ends up whole or as it was: it is written beside its place, and then renamed. A pipe or a
/// device is written directly.
class OutputFile {
 public:
  /// Throws Error if the file could not be written, so that no long work is done in vain.
  explicit OutputFile(std::string path);

  void write(const std::function<void(std::FILE*)>& fill) const;

 private:
  std::string path_;
  /// After symbolic links.
  std::string target_;
  /// Empty if the target is written directly.
  std::string draft_;
};

}  // namespace plimsoll::cli
