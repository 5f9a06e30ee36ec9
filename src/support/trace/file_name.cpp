#include "support/trace/file_name.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "support/base/rank.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail {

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

}  // namespace plimsoll::detail
