#pragma once

#include <map>
#include <unordered_map>

#include "command/report/libraries.hpp"
#include "command/report/quotas.hpp"
#include "command/symbols/symbols.hpp"
#include "support/trace/event.hpp"

namespace plimsoll::detail::report {

/// The modules of a trace's processes, and what their addresses stand for.
class SymbolTable {
 public:
  struct Module {
    std::string path;
    /// Unknown while only `symbol` records have named it.
    std::optional<std::string> build_id{};
    Callers callers{};
    /// Those that frames use and `places` may lack.
    std::vector<std::uint64_t> wanted{};
    std::unordered_map<std::uint64_t, std::vector<SourcePlace>> places{};
  };

  explicit SymbolTable(Quotas& quotas) noexcept : quotas_{quotas} {}

  /// A run may replace a program and start it again. Null past the limit on names.
  Module* build_at(std::string_view path, std::string_view build_id);
  void add_symbol(const Event& event);
  /// The innermost first, and at least one. The first address without a `symbol` record has the file read.
  static std::vector<Frame> frames_at(Module& module, std::uint64_t address);

 private:
  /// The first build at that path.
  Module* module_at(std::string_view path);

  Quotas& quotas_;
  std::map<std::string, Module, std::less<>> modules_;
};

/// Removes and returns the text up to the first tab.
std::string_view take_field(std::string_view& text) noexcept;

}  // namespace plimsoll::detail::report
