#pragma once

#include <map>
#include <unordered_map>

#include "analysis/report/libraries.hpp"
#include "analysis/report/quotas.hpp"
#include "analysis/symbols/symbols.hpp"
#include "trace/event.hpp"

namespace plimsoll::detail::report {

/// The modules of a trace's processes, and what their addresses stand for.
class SymbolTable {
 public:
  struct Module {
    std::string path;
    std::string build_id{};
    Callers callers{};
    /// Those that frames use and `places` may lack.
    std::vector<std::uint64_t> wanted{};
    std::unordered_map<std::uint64_t, std::vector<SourcePlace>> places{};
  };

  explicit SymbolTable(Quotas& quotas) noexcept : quotas_{quotas} {}

  /// Null past the limit on names.
  Module* module_at(std::string_view path);
  void add_symbol(const Event& event);
  /// The innermost first, and at least one. The first address without a `symbol` record has the file read.
  static std::vector<Frame> frames_at(Module& module, std::uint64_t address);

 private:
  Quotas& quotas_;
  std::map<std::string, Module, std::less<>> modules_;
};

/// Removes and returns the text up to the first tab.
std::string_view take_field(std::string_view& text) noexcept;

}  // namespace plimsoll::detail::report
