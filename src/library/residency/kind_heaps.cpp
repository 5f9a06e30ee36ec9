#include "library/residency/kind_heaps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/base/error.hpp"

namespace plimsoll::detail {

std::vector<std::string_view> names_of_kinds(const DeviceInfo& info) {
  std::vector<std::string_view> names;
  names.reserve(info.kinds.size());
  for (const MemoryKind kind : info.kinds) names.push_back(name_of(kind));
  return names;
}

std::string_view name_of(MemoryKind kind) noexcept {
  switch (kind) {
    case MemoryKind::device: return "device";
    case MemoryKind::pinned: return "pinned";
    case MemoryKind::managed: return "managed";
    case MemoryKind::shareable: return "shareable";
    case MemoryKind::shared_address: return "shared-address";
  }
  return "unknown";
}

KindHeaps::~KindHeaps() {
  for (const auto& heap : heaps_) delete heap.load();
}

KindHeap& KindHeaps::for_options(const AllocateOptions& options) {
  const DeviceInfo& info = driver_.info();
  if (options.kind == MemoryKind::shared_address) {
    fail(ErrorCode::invalid_argument, "shared-address memory comes from a SharedRange, not from allocate");
  }
  if (!info.has(options.kind)) {
    fail(ErrorCode::unsupported, "{} has no {} memory; its kinds are: {}", info.name, name_of(options.kind),
         fmt::join(names_of_kinds(info), ", "));
  }
  return get({options.kind, options.affinity, options.read_mostly}, Use::ordinary);
}

KindHeap& KindHeaps::get(ChunkKind kind, Use use) {
  const bool is_overflow = use != Use::ordinary;
  const auto is_wanted = [&](const KindHeap& each) {
    return each.kind == kind && each.is_overflow == is_overflow;
  };
  if (KindHeap* known = find(is_wanted)) return *known;

  // This may take the process's mutex, which comes first.
  const BudgetSource source = source_for_(kind.is_on_host());
  const std::lock_guard lock{mutex_};
  if (KindHeap* known = find(is_wanted)) return *known;
  const std::string name =
      fmt::format("{} ({} memory{})", driver_.info().name, is_overflow ? "overflow" : name_of(kind.memory),
                  kind.is_on_host() ? ", on the budget of \"system\"" : "");
  BudgetAccount& account = source.group.account();
  auto backing = use == Use::overflow_in_pages ? make_backing(driver_, account, {PageKind::Location::host})
                                               : make_chunk_backing(driver_, account, kind);
  return add(new KindHeap{kind, is_overflow, source.owner,
                          Heap{{name, source.reclaimers}, driver_, source.group, std::move(backing)}});
}

KindHeap& KindHeaps::add_paged(const BudgetSource& source, std::unique_ptr<Backing> backing) {
  const std::lock_guard lock{mutex_};
  return add(new KindHeap{
      {}, false, source.owner, Heap{{driver_.info().name}, driver_, source.group, std::move(backing)}, true});
}

KindHeap& KindHeaps::add(KindHeap* heap) noexcept {
  *std::ranges::find_if(heaps_, [](const auto& each) { return each == nullptr; }) = heap;
  return *heap;
}

}  // namespace plimsoll::detail
