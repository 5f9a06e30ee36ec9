#include "tracer/hooks/cuda/memory/linked_blocks.hpp"

#include <map>

#include "tracer/memory/library_link.hpp"

namespace plimsoll::tracer::cuda::linked_blocks {
namespace {

struct MarkedBlocks {
  std::mutex mutex;
  std::map<Address, Marks> by_start;
  /// While it is zero, a free needs no lock.
  std::atomic<std::uint64_t> last_serial{0};

  /// It needs the mutex.
  Marks& at(Address start) {
    Marks& marks = by_start[start];
    if (marks.serial == 0) marks.serial = ++last_serial;
    return marks;
  }
};
constexpr auto* marked_blocks = never_destroyed<MarkedBlocks>;

}  // namespace

std::optional<pagers::PagedBlock> around(Address address) {
  if (OwnCommands::are_active() || is_heap_calling()) return std::nullopt;
  if (const auto paged = pagers::block_around(address)) return paged;
  detail::LinkedBlocks* library = linked_blocks_of_run();
  if (library == nullptr) return std::nullopt;
  // A thread that holds a heap's lock may be closing the gate.
  const OutsideGate outside;
  const auto [range, ordinal] = library->block_around(address);
  return range.bytes != 0 ? std::optional{pagers::PagedBlock{range, ordinal}} : std::nullopt;
}

Marks marks_of(Address start) {
  const std::lock_guard lock{marked_blocks().mutex};
  return marked_blocks().at(start);
}

void set_synchronizes_copies(Address start, bool value) {
  const std::lock_guard lock{marked_blocks().mutex};
  marked_blocks().at(start).synchronizes_copies = value;
}

bool export_block(Address start, cu::IpcHandle& handle) {
  detail::LinkedBlocks* library = linked_blocks_of_run();
  if (library == nullptr) return false;
  const OutsideGate outside;
  const RunHeapCall call{nullptr};
  return library->export_block(start, marks_of(start).serial, handle);
}

}  // namespace plimsoll::tracer::cuda::linked_blocks

void plimsoll::tracer::note_linked_free(std::uint64_t address) noexcept {
  auto& marked = cuda::linked_blocks::marked_blocks();
  if (marked.last_serial == 0) return;
  const std::lock_guard lock{marked.mutex};
  marked.by_start.erase(address);
}
