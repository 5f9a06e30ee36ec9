#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/process.hpp"
#include "support/trace/event.hpp"

namespace plimsoll::test {

using Words = std::vector<std::string>;

/// The `plimsoll` command.
std::string plimsoll_path();

/// What a trace holds.
class Recording {
 public:
  struct Frame {
    /// Empty for a frame of Python's.
    std::string module;
    std::uint64_t address = 0;
    /// Of the innermost call there.
    std::string function;
    std::string file;
    std::uint64_t line = 0;
  };

  /// Without a file it is empty.
  explicit Recording(const std::string& path);

  [[nodiscard]] std::vector<detail::Event> all(detail::Event::Kind kind) const;
  /// The innermost frame first.
  [[nodiscard]] std::vector<Frame> stack_of(const detail::Event& event) const;
  /// Those of `plimsoll run` itself.
  [[nodiscard]] std::map<std::string, std::string> facts() const;

  std::vector<detail::Event> events;

 private:
  /// By process and number.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::size_t> frames_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::string> modules_;
  std::map<std::pair<std::string, std::uint64_t>, Frame> symbols_;
};

struct TracedRun : Finished, Recording {};

/// Runs `plimsoll run --quiet OPTIONS -- COMMAND` with a trace of its own. `before` is what `env` gets in
/// front of that: variables, and then perhaps a launcher.
TracedRun run_traced(const Words& command, const Words& options = {}, const Words& before = {});

}  // namespace plimsoll::test
