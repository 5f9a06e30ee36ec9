#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace plimsoll::test {

/// A folder that is removed with its contents.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ / name; }
  /// Returns the path. A name that ends in .gz is compressed.
  [[nodiscard]] std::string write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path folder_;
};

std::string read_file(const std::string& path);

struct Finished {
  /// The exit status, or 128 plus the signal.
  int status = 0;
  std::string out;
  std::string err;
  std::size_t peak_resident_bytes = 0;
};

/// `environment` has entries such as "NAME=value", which add to this process's.
Finished run_program(std::vector<std::string> command, const std::vector<std::string>& environment = {});

}  // namespace plimsoll::test
