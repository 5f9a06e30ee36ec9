#pragma once

#include <fstream>
#include <stdexcept>
#include <string>

namespace bench {

/// A figure of /proc/self/status, such as "VmRSS:".
inline std::size_t status_bytes(const std::string& key) {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word;) {
    if (std::size_t kibibytes = 0; word == key && status >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error{"/proc/self/status has no " + key};
}

}  // namespace bench
