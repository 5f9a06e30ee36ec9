#pragma once

#include <unordered_map>

#include "command/report/symbol_table.hpp"

namespace plimsoll::detail::report {

/// Where something was done. Without a stack or a label, blocks of one size stand for one place.
struct SiteKey {
  /// An index of CallStacks, or zero.
  std::uint32_t stack = 0;
  std::uint64_t label = 0;
  std::uint64_t bytes = 0;

  friend bool operator==(const SiteKey&, const SiteKey&) = default;
};

/// Such as "solve (main.cpp:12)".
std::string line_for(const Frame& frame);

struct Place {
  std::string site;
  /// The innermost first.
  std::vector<Frame> stack;
};

/// One process's stacks and labels. A frame can name only a caller that was defined before it, so there is no
/// cycle.
class CallStacks {
 public:
  /// What a command's label and stack say about it.
  struct Command {
    /// Not a fill, a marker or the like.
    bool is_kernel = true;
    bool is_first_of_its_kind = false;
  };

  CallStacks(SymbolTable& symbols, Quotas& quotas) : symbols_{symbols}, quotas_{quotas}, nodes_(1) {}

  /// Takes `module`, `frame` and `label` events.
  void define(const Event& event);
  /// Zero for a stack that is unknown.
  [[nodiscard]] std::uint32_t index_of(std::uint64_t stack) const;
  [[nodiscard]] const Callers& callers(std::uint32_t stack) const { return nodes_[stack].callers; }
  [[nodiscard]] std::string_view label_text(std::uint64_t label) const;
  /// Empty if nothing is known. It costs far less than the whole place.
  [[nodiscard]] std::string site_of(const SiteKey& origin) const;
  [[nodiscard]] Place place_of(const SiteKey& origin) const;

  /// `kernels` is the number that came before it in the process.
  Command note_command(std::uint32_t stack, std::uint64_t label, std::uint64_t kernels);
  /// The process's count of kernels when this stack last gave a command.
  [[nodiscard]] std::uint64_t last_use(std::uint32_t stack) const { return nodes_[stack].last_use; }

 private:
  /// Which frame of a stack is its site.
  struct Choice {
    std::uint32_t node = 0;
    /// Among the node's inlined calls.
    std::uint32_t frame = 0;
    SiteRank site_rank = SiteRank::runtime;
    bool is_below_entry = false;
  };
  struct Node {
    std::uint32_t caller = 0;
    /// Null for Python.
    SymbolTable::Module* module = nullptr;
    std::uint64_t address_or_line = 0;
    std::string python_text{};
    Callers callers{};
    std::uint64_t last_use = 0;
    bool has_given_command = false;
    mutable std::optional<Choice> choice{};
  };
  struct Label {
    std::string text;
    bool is_kernel = true;
    bool has_named_command = false;
  };

  void define_frame(const Event& event);
  /// The innermost first.
  [[nodiscard]] std::vector<Frame> frames_of(std::uint32_t stack) const;
  /// From the choice for the stack's caller to its own. It marks those of its frames that are the user's.
  [[nodiscard]] Choice extend(Choice choice, std::uint32_t stack, std::vector<Frame>& frames) const;
  [[nodiscard]] Choice choice_for(std::uint32_t stack) const;
  /// Its label or its size.
  [[nodiscard]] std::string block_name_of(const SiteKey& origin) const;

  SymbolTable& symbols_;
  Quotas& quotas_;
  std::vector<Node> nodes_;
  /// So many of the first have their own index as their number. `indices_` has the others.
  std::size_t nodes_in_order_ = 1;
  std::unordered_map<std::uint64_t, std::uint32_t> indices_;
  std::unordered_map<std::uint64_t, SymbolTable::Module*> modules_;
  std::unordered_map<std::uint64_t, Label> labels_;
};

}  // namespace plimsoll::detail::report
