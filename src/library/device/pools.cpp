#include "library/device/pools.hpp"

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

Pools::~Pools() {
  for (const auto& pool : pools_) delete pool.load();
}

Pools::Pool& Pools::for_options(const AllocateOptions& options) {
  const DeviceInfo& info = driver_.info();
  if (options.kind == MemoryKind::shared_address) {
    fail(ErrorCode::invalid_argument, "shared-address memory comes from a SharedRange, not from allocate");
  }
  if (!info.has(options.kind)) {
    fail(ErrorCode::unsupported, "{} has no {} memory; its kinds are: {}", info.name, name_of(options.kind),
         fmt::join(names_of_kinds(info), ", "));
  }
  return get({options.kind, options.affinity, options.read_mostly}, false);
}

Pools::Pool& Pools::get(ChunkKind kind, bool is_overflow) {
  const auto is_wanted = [&](const Pool& pool) {
    return pool.kind == kind && pool.is_overflow == is_overflow;
  };
  if (Pool* pool = find(is_wanted)) return *pool;

  const Payer payer = payer_for_(kind.is_on_host());  // It may take the process's mutex, which comes first.
  const std::lock_guard lock{mutex_};
  if (Pool* pool = find(is_wanted)) return *pool;
  const std::string name =
      fmt::format("{} ({} memory{})", driver_.info().name, is_overflow ? "overflow" : name_of(kind.memory),
                  kind.is_on_host() ? ", on the budget of \"system\"" : "");
  auto& slot = *std::ranges::find_if(pools_, [](const auto& pool) { return pool == nullptr; });
  slot = new Pool{
      kind, is_overflow, payer.owner,
      Heap{name, driver_, payer.account, make_chunk_backing(driver_, payer.account, kind), &payer.reclaimer}};
  return *slot;
}

}  // namespace plimsoll::detail
