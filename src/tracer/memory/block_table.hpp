#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "tracer/memory/traced_block.hpp"

namespace plimsoll::tracer {

using SharedBlock = std::shared_ptr<TracedBlock>;

/// The live blocks of one API, by the names that the program has for them. It records their allocations and
/// frees. Each API has its own table, because SYCL may pass on the pointers and handles of OpenCL or CUDA.
/// Thread-safe.
class BlockTable {
 public:
  using Name = std::pair<NameKind, Address>;
  struct Entry {
    SharedBlock block{};
    /// Where a sub-buffer starts in the block.
    std::size_t offset = 0;
    /// How many references the program holds under this name.
    std::size_t references = 1;
  };

  /// Takes over the block's charge, and records the allocation.
  void add(TracedBlock& block);
  /// The block is null if the name is unknown.
  [[nodiscard]] Entry find(Name name) noexcept;
  /// The block that a pointer or a mapped address lies in, or null.
  [[nodiscard]] SharedBlock containing(Name inner) noexcept;
  [[nodiscard]] bool has_block_of(const detail::RunHeap* heap) noexcept;

  /// Call these two around a free that the driver may refuse. The first gives null for a block that is
  /// unknown or that another thread is freeing, and the second accepts null.
  [[nodiscard]] SharedBlock begin_free(Name name, std::uint64_t stream = 0) noexcept;
  void end_free(const SharedBlock& block, bool is_freed) noexcept;
  /// Call before a free that cannot fail, and keep the block's charge until the driver has the memory back.
  SharedBlock remove(Name name) noexcept;
  /// Records that the context's blocks went with it, and returns them.
  std::vector<SharedBlock> remove_all(const void* context);

  /// Adds a sub-buffer, or an image over a buffer. It takes no memory, and holds a reference to the whole.
  void add_part(const void* part, const void* whole, std::size_t offset);
  void retain_object(const void* object) noexcept;
  /// Returns the whole block's handle if that was the program's last reference to it, and otherwise null.
  void* release_object(const void* object) noexcept;
  /// The program has given the block up, and `remove` follows when no command holds it.
  void mark_released(Name name) noexcept;
  [[nodiscard]] std::size_t released_count() const noexcept { return released_count_; }

  /// A page lasts until its last handle and its last mapping have gone. This adds one of those.
  void add_page_reference(Name name, SharedBlock page);
  /// Gives up one reference under each name in the range. They come back if `call` returns false.
  void drop_page_references(NameKind kind, detail::Range names, const std::function<bool()>& call);
  /// Drops each reference to a heap's pages for which `give_back` returns true, mappings before handles.
  void drop_pages_of(const detail::RunHeap* heap,
                     const std::function<bool(Name, const TracedBlock&)>& give_back);

 private:
  using Entries = std::map<Name, Entry>;

  // These need the mutex. A free is recorded under it, and so before the next block at the same address.
  SharedBlock erase(Entries::iterator entry) noexcept;
  void record_free(TracedBlock& block, bool goes_with_context = false) noexcept;

  std::mutex mutex_;
  Entries entries_;
  std::uint64_t last_id_ = 0;
  std::atomic<std::size_t> released_count_{0};
};

inline BlockTable::Name pointer_name(const void* pointer) noexcept {
  return {NameKind::pointer, detail::address_of(pointer)};
}
inline BlockTable::Name object_name(const void* object) noexcept {
  return {NameKind::object, detail::address_of(object)};
}

}  // namespace plimsoll::tracer
