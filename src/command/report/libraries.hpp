#pragma once

#include <cstdint>
#include <string_view>

#include "command/report/report.hpp"

/// Whose code a frame is, by the names of its module, function and file.
namespace plimsoll::detail::report {

std::string_view file_name_of(std::string_view path) noexcept;
/// The file name in the first word of a command line, which may be quoted.
std::string_view program_of(std::string_view command) noexcept;

/// What the calls on the way to an allocation say about it.
struct Callers {
  /// The outermost library of a vendor, such as "cuBLAS".
  std::string_view vendor{};
  /// One that keeps a pool of its own, so that the trace shows the pool and not its blocks.
  bool has_framework = false;
  /// It keeps each command's event for as long as it likes.
  bool has_sycl_runtime = false;
  bool has_python = false;

  static Callers of_module(std::string_view path) noexcept;
  static Callers of_python_file(std::string_view path) noexcept;
  [[nodiscard]] Callers calling(const Callers& inner) const noexcept;
};

/// The site of a stack is its innermost frame of the highest rank.
enum class SiteRank : std::uint8_t {
  runtime,
  /// These three serve on a framework's own threads, where no frame is the user's.
  library_entry,
  framework_operator,
  gradient,
  framework_python,
  users,
  package_python,
  users_python,
};

SiteRank site_rank_of_python(const Frame& frame) noexcept;
SiteRank site_rank_of_native(const Frame& frame) noexcept;
/// A function of the CUDA runtime. When that is linked statically, the nameless frames below are its own too.
bool is_runtime_entry(const Frame& frame) noexcept;

}  // namespace plimsoll::detail::report
