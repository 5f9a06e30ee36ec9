#include "library/diagnostics/labels.hpp"

#include <fmt/format.h>

#include <array>
#include <deque>
#include <unordered_map>

#include "support/os/fork.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail {
namespace {

constexpr LabelId overflow_label = 1;

struct Table {
  std::deque<std::string> texts{"", "(too many labels)"};
  std::unordered_map<std::string_view, LabelId> ids;
};

Table& table() {
  static auto* table = new Table;  // It outlives the destructors of users' globals.
  return *table;
}

struct Recent {
  std::string_view text;
  LabelId id = 0;
};

}  // namespace

LabelId intern_label(std::string_view text) {
  if (text.empty()) return 0;
  text = text.substr(0, longest_label);
  thread_local std::array<Recent, 64> recents;
  Recent& recent = recents.at(std::hash<std::string_view>{}(text) % recents.size());
  if (recent.text == text) return recent.id;

  const std::lock_guard lock{process_mutex()};
  auto& [texts, ids] = table();
  auto found = ids.find(text);
  if (found == ids.end()) {
    if (ids.size() == most_labels) return overflow_label;
    const auto id = static_cast<LabelId>(texts.size());
    found = ids.emplace(texts.emplace_back(text), id).first;
  }
  recent = {found->first, found->second};
  return recent.id;
}

std::string_view label_text(LabelId id) {
  const std::lock_guard lock{process_mutex()};
  return table().texts.at(id);
}

std::string describe_site(const Site& site) {
  if (site.source.file != nullptr) return fmt::format("{}:{}", site.source.file, site.source.line);
  const auto binary = os::binary_at(site.caller);
  if (!binary) return "an unknown place";
  // A return address lies just past its call. This form is what addr2line takes.
  return fmt::format("{}+{:#x}", binary->path, address_of(site.caller) - binary->start - 1);
}

}  // namespace plimsoll::detail
