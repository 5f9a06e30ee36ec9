#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace plimsoll::detail {

/// Whether a library that did not load is there all the same. The loader's `message` is translated, but it
/// always starts with the file that failed, which is the bare name only if the search found nothing.
inline bool is_installed(const std::string& name, std::string_view message) {
  std::error_code ignored;
  return name.find('/') != std::string::npos ? std::filesystem::exists(name, ignored)
                                             : !message.starts_with(name + ":");
}

}  // namespace plimsoll::detail
