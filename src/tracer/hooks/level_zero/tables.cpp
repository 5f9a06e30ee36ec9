// A program that contains the loader's static form calls no exported function. It asks the shared loader for
// tables of functions, and gets the hooks in those.

#include "tracer/hooks/level_zero/hooks.hpp"

namespace plimsoll::tracer::level_zero {
namespace {

constexpr Route through_table = Route::by_version;

struct TableEntry {
  std::string_view table;
  const char* symbol;
  std::size_t place;
  int version;
};

constexpr std::array table_entries{
#define PLIMSOLL_LIST(kind, suffix, function, place, minor) \
  TableEntry{#kind #suffix, "ze" #kind #function, place, version_1_0 + (minor)},
    PLIMSOLL_ZE_ENTRIES(PLIMSOLL_LIST)
#undef PLIMSOLL_LIST
};

Status get_table(std::string_view name, Status (*target)(int, void**), int version, void** table) {
  const Status status = target(version, table);
  if (status != success || !is_traced()) return status;
  for (const TableEntry& entry : table_entries) {
    // The table of an older caller is shorter.
    if (entry.table != name || entry.version > version) continue;
    Hook& hook = *hook_of(entry.symbol);
    void*& function = table[entry.place];
    if (function != nullptr && function != hook.entry(through_table))
      function = hook.lead_to(through_table, function);
  }
  return status;
}

}  // namespace

void* function_for_tracer(const char* symbol) noexcept {
  // The exported functions work only once a program has started the shared loader through them.
  Hook& hook = *hook_of(symbol);
  void* const from_table = hook.targets[static_cast<std::size_t>(through_table)];
  return from_table != nullptr ? from_table : hook.original();
}

#define PLIMSOLL_ZE_TABLE(name)                                                   \
  PLIMSOLL_ZE_HOOK(zeGet##name##ProcAddrTable,                                    \
                   [](Status (*target)(int, void**), int version, void** table) { \
                     return get_table(#name, target, version, table);             \
                   })

PLIMSOLL_ZE_TABLE(Device);
PLIMSOLL_ZE_TABLE(CommandQueue);
PLIMSOLL_ZE_TABLE(CommandList);
PLIMSOLL_ZE_TABLE(CommandListExp);
PLIMSOLL_ZE_TABLE(Event);
PLIMSOLL_ZE_TABLE(Fence);
PLIMSOLL_ZE_TABLE(Image);
PLIMSOLL_ZE_TABLE(Module);
PLIMSOLL_ZE_TABLE(Kernel);
PLIMSOLL_ZE_TABLE(Mem);
PLIMSOLL_ZE_TABLE(PhysicalMem);

}  // namespace plimsoll::tracer::level_zero
