#include "library/diagnostics/labels.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>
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
using LabelEntry = decltype(Table::ids)::value_type;

Table& table() {
  static auto* table = new Table;  // It outlives the destructors of users' globals.
  return *table;
}

/// Remembers an entry for each of some keys. Entries never move or change, so it needs no lock.
class RecentLabels {
 public:
  template <class Find>
  const LabelEntry* get(std::uint64_t key, std::string_view text, Find find) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    std::atomic<const LabelEntry*>& slot = slots_[(key * golden_ratio) >> (64 - bits)];
    const LabelEntry* entry = slot.load(std::memory_order_acquire);
    if (entry == nullptr || entry->first != text) [[unlikely]] {
      entry = find(text);
      slot.store(entry, std::memory_order_release);
    }
    return entry;
  }

 private:
  static constexpr unsigned bits = 10;
  std::array<std::atomic<const LabelEntry*>, std::size_t{1} << bits> slots_{};
};

constinit RecentLabels labels_by_address;
constinit RecentLabels labels_by_hash;

/// Returns null if the table is full.
const LabelEntry* find_or_add_label(std::string_view text) {
  const std::lock_guard lock{process_mutex()};
  auto& [texts, ids] = table();
  if (const auto found = ids.find(text); found != ids.end()) return &*found;
  if (ids.size() == most_labels) return nullptr;
  const auto id = static_cast<LabelId>(texts.size());
  return &*ids.emplace(texts.emplace_back(text), id).first;
}

[[gnu::noinline]] const LabelEntry* find_label_by_hash(std::string_view text) {
  return labels_by_hash.get(std::hash<std::string_view>{}(text), text, find_or_add_label);
}

}  // namespace

LabelId intern_label(std::string_view text) {
  if (text.empty()) return 0;
  // Most labels are literals, whose address is quicker to hash than their text.
  const LabelEntry* entry =
      labels_by_address.get(address_of(text.data()), text.substr(0, longest_label), find_label_by_hash);
  return entry != nullptr ? entry->second : overflow_label;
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
