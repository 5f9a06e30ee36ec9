#pragma once

#include <cstdio>
#include <functional>
#include <string>

namespace plimsoll::cli {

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
