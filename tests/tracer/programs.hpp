#pragma once

#include <gmock/gmock.h>

#include "tracer/traced_run.hpp"

namespace plimsoll::test {

using detail::Event;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* scenes = PROGRAMS "/run_program";
constexpr const char* small_plugin = PROGRAMS "/librun_plugin_256.so";
constexpr const char* large_plugin = PROGRAMS "/librun_plugin_512.so";

/// Runs a script in the folder, with the command as "$plimsoll" and the program of scenes as "$scenes".
inline Finished run_script(const Scratch& folder, const std::string& script, Words environment = {}) {
  environment.insert(environment.end(), {"plimsoll=" + plimsoll_path(), std::string{"scenes="} + scenes});
  return run_program({"sh", "-c", "cd \"$0\" && " + script, folder.path("")}, environment);
}

inline std::vector<std::uint64_t> probed_bytes(const Recording& recording) {
  std::vector<std::uint64_t> bytes;
  for (const Event& event : recording.all(Event::Kind::allocate)) bytes.push_back(event.bytes);
  return bytes;
}

}  // namespace plimsoll::test
