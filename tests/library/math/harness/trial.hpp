#pragma once

#include <plimsoll/math/operation.hpp>

#include "library/math/harness/problem.hpp"

namespace plimsoll::test {

/// A problem's arrays on a device, between guard bytes. Every member waits for the stream.
class Trial {
 public:
  /// The problem must outlive it.
  Trial(const Stream& stream, const Problem& problem);

  /// Starts again, with this problem or another from the same sketch.
  void load(const Problem& problem);
  /// The same, but the pattern of a sparse result stays.
  void load_values(const Problem& problem);

  [[nodiscard]] math::Arguments arguments();
  [[nodiscard]] void* pointer(Field part) { return block_.data() + offsets_.at(part); }
  /// Counts first, if the operation has stages. Does not wait for the run.
  void run(math::Operation& operation, const math::Workspace& workspace = {});

  /// Empty if the outputs are right, and everything else is as it was.
  [[nodiscard]] std::string fault() const;
  [[nodiscard]] bool is_untouched() const { return download() == before_; }

 private:
  void upload(const Problem& problem, std::size_t bytes);
  [[nodiscard]] std::vector<std::uint32_t> download() const;

  Stream stream_;
  const Problem* problem_;
  std::map<Field, std::size_t> offsets_;
  std::vector<std::uint32_t> before_;
  Array<std::byte> block_;
};

/// Exactly what an algorithm asks for, full of junk and between guard bytes.
class GuardedWorkspace {
 public:
  GuardedWorkspace(const Stream& stream, const math::Needs& needs);
  [[nodiscard]] const math::Workspace& workspace() const { return workspace_; }
  void spoil_scratch() const;
  /// Waits. Empty if the guards are whole.
  [[nodiscard]] std::string fault() const;

 private:
  Stream stream_;
  Array<std::byte> block_;
  math::Workspace workspace_;
};

struct Finding {
  std::string algorithm;
  std::string text;
};

/// Runs every algorithm of the operation, also again and with new values, and returns all that was wrong.
[[nodiscard]] std::vector<Finding> examine(const Stream& stream, const Sketch& sketch, std::uint64_t seed);

}  // namespace plimsoll::test
