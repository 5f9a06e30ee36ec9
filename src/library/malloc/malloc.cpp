#include "library/malloc/malloc.hpp"

#include <boost/container/static_vector.hpp>
#include <cstring>
#include <memory>
#include <unordered_map>
#include <vector>

#include "library/malloc/biased_lock.hpp"
#include "library/malloc/slab_map.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/pages.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail::malloc_heap {
namespace {

/// Describes a live object or block, and the bytes that it may use.
struct LiveMalloc {
  MallocPool* pool = nullptr;
  std::size_t bytes = 0;
};

struct Tables {
  SlabMap slabs;
  std::unordered_map<Address, LiveMalloc> blocks;
};

/// No heap is called under it. It is held across fork, so that a child can go on with its parent's objects.
constinit BiasedLock table_lock;
/// The tables are never destroyed. This is null until the first allocation.
std::atomic<Tables*> known_tables{nullptr};
std::atomic<MallocPool*> process_pool{nullptr};

struct PoolStack {
  std::array<MallocPool*, 32> pools{};
  std::size_t depth = 0;
};
constinit thread_local PoolStack pushed;
/// It counts all threads' pushes. While there are none, the fast path skips thread-local storage.
std::atomic<std::size_t> push_count{0};

Tables& tables() {
  if (Tables* const known = known_tables.load(std::memory_order_acquire)) return *known;
  const std::lock_guard lock{process_mutex()};
  if (known_tables == nullptr) {
    // The child gets a new lock, as a thread that it lacks may have been half way into the old one.
    // Whoever holds the process's mutex may ask for the spare slabs, so that mutex comes first.
    os::on_fork(
        [] {
          process_mutex().lock();
          table_lock.lock();
        },
        [] {
          table_lock.unlock();
          process_mutex().unlock();
        },
        [] { std::construct_at(&table_lock); });
    known_tables = new Tables;
  }
  return *known_tables;
}

MallocPool& renew(MallocPool* pool) {
  MallocPool& own = pool != nullptr ? pool->in_this_process() : MallocPool::open(nullptr, MallocKind::host);
  return process_pool.compare_exchange_strong(pool, &own) ? own : pool->in_this_process();
}

MallocPool& current_pool() {
  if (pushed.depth != 0) {
    MallocPool*& top = pushed.pools[pushed.depth - 1];
    return *(top = &top->in_this_process());
  }
  MallocPool* pool = process_pool.load(std::memory_order_acquire);
  return pool != nullptr && !pool->origin.is_inherited() ? *pool : renew(pool);
}

Address take_from(MallocPool& pool, MallocPool::SlabList& list) noexcept {
  Slab& slab = list.with_room.front();
  const Address object = slab.take();
  if (slab.is_full()) [[unlikely]] {
    list.with_room.pop_front();
  }
  ++pool.live_objects;
  return object;
}

std::unique_ptr<Slab> remove_slab(MallocPool::SlabList& list, Slab& slab) noexcept {
  list.with_room.erase(list.with_room.iterator_to(slab));
  return known_tables.load()->slabs.remove(slab);
}

/// Gives back the spare slabs that are empty, and tells if there were any. It releases the lock.
bool release_spare_slabs(MallocPool& pool, std::unique_lock<BiasedLock>& lock) {
  boost::container::static_vector<std::unique_ptr<Slab>, Slab::class_count> leaving;
  for (MallocPool::SlabList& list : pool.slab_lists) {
    if (list.spare != nullptr && list.spare->live_count() == 0)
      leaving.push_back(remove_slab(list, *std::exchange(list.spare, nullptr)));
  }
  lock.unlock();
  for (const auto& slab : leaving) pool.return_block(slab->start());
  return !leaving.empty();
}

class SpareSlabs final : public Reclaimer {
 public:
  explicit SpareSlabs(MallocPool& pool) noexcept : Reclaimer{Kind::unused_memory}, pool_{pool} {}

  bool reclaim(const Shortage& /*shortage*/, std::size_t /*lacking_bytes*/) override { return release(); }
  void free_spare_blocks() override { release(); }

 private:
  bool release() {
    std::unique_lock lock{table_lock};
    return release_spare_slabs(pool_, lock);
  }

  MallocPool& pool_;
};

Address take_from_new_slab(MallocPool& pool, std::size_t size_class) {
  SlabMap& slabs = tables().slabs;
  if (pool.keeps_spares && !pool.has_reclaimer.exchange(true))
    pool.core->account().add_reclaimer(std::make_shared<SpareSlabs>(pool));
  const Address start = pool.take_block(Slab::bytes, Slab::bytes, "small mallocs");
  ScopeExit undo{[&] { attempt([&] { pool.return_block(start); }); }};
  auto slab = std::make_unique<Slab>(pool, start, size_class);
  const std::lock_guard lock{table_lock};
  pool.slab_lists[size_class].with_room.push_front(slabs.insert(std::move(slab)));
  undo.dismiss();
  return take_from(pool, pool.slab_lists[size_class]);
}

std::string_view label_of_block(const char* label) { return label != nullptr ? label : "malloc"; }

Address take_large(MallocPool& pool, std::size_t bytes, const char* label) {
  auto& blocks = tables().blocks;
  const Address address = pool.take_block(bytes, granule_bytes, label_of_block(label));
  ScopeExit undo{[&] { attempt([&] { pool.return_block(address); }); }};
  const std::lock_guard lock{table_lock};
  blocks[address] = {&pool, bytes};
  undo.dismiss();
  return address;
}

bool finish_pending_frees(MallocPool& pool);

Address try_allocate_in(MallocPool& pool, std::size_t bytes, const char* label) {
  if (bytes > pool.largest_object_bytes) return take_large(pool, bytes, label);
  const std::size_t size_class = Slab::class_of(bytes);
  {
    const std::lock_guard lock{table_lock};
    MallocPool::SlabList& list = pool.slab_lists[size_class];
    if (!list.with_room.empty()) [[likely]] {
      return take_from(pool, list);
    }
  }
  return take_from_new_slab(pool, size_class);
}

Address allocate_in(MallocPool& pool, std::size_t bytes, const char* label) {
  try {
    return try_allocate_in(pool, bytes, label);
  } catch (const OutOfMemory&) {
    if (!finish_pending_frees(pool)) throw;
  }
  return try_allocate_in(pool, bytes, label);
}

[[gnu::noinline]] Address allocate_slowly(std::size_t bytes, const char* label) {
  return bytes != 0 ? allocate_in(current_pool(), bytes, label) : 0;
}

void check_live(const Slab& slab, Address address) {
  if (!slab.starts_object(address)) [[unlikely]] {
    fail(ErrorCode::interior_pointer,
         "interior pointer: {:#x} lies among mallocs of {} bytes, and starts none", address,
         slab.object_bytes());
  }
  if (!slab.is_live(address) || slab.pool().pending_frees.contains(address)) [[unlikely]] {
    fail(ErrorCode::double_free, "double free or use after free: {:#x} is not a live malloc", address);
  }
}

MallocPool::SlabList& list_of(const Slab& slab) noexcept { return slab.pool().slab_lists[slab.size_class()]; }

bool may_release_slabs_after_free(const Slab& slab) noexcept {
  return slab.live_count() == 1 &&
         (list_of(slab).spare != &slab || (!slab.pool().keeps_spares && slab.pool().live_objects == 1));
}

/// Keeps `emptied` as the spare of its class or gives it back. It may release the lock.
void release_empty_slabs(Slab& emptied, std::unique_lock<BiasedLock>& lock) {
  MallocPool& pool = emptied.pool();
  MallocPool::SlabList& own = list_of(emptied);
  Slab* const former = std::exchange(own.spare, &emptied);
  std::unique_ptr<Slab> leaving;
  if (former != nullptr && former != &emptied && former->live_count() == 0)
    leaving = remove_slab(own, *former);
  if (pool.live_objects == 0 && !pool.keeps_spares) {
    release_spare_slabs(pool, lock);
  } else {
    lock.unlock();
  }
  if (leaving) pool.return_block(leaving->start());
}

/// Puts a freed object back among those of its slab that can be handed out.
void give_to(Slab& slab, Address address) noexcept {
  if (slab.is_full()) list_of(slab).with_room.push_front(slab);
  slab.give(address);
  --slab.pool().live_objects;
}

/// It may release the lock.
void recycle(Slab& slab, Address address, std::unique_lock<BiasedLock>& lock) {
  const bool may_release_slabs = may_release_slabs_after_free(slab);
  give_to(slab, address);
  if (may_release_slabs) release_empty_slabs(slab, lock);
}

/// Waits for the device and recycles the objects whose frees were pending. It returns false if none were.
bool finish_pending_frees(MallocPool& pool) {
  std::unique_lock lock{table_lock};
  const auto objects = std::exchange(pool.pending_frees, {});
  lock.unlock();
  if (objects.empty()) return false;
  attempt([&] { pool.core->driver().wait_for_all_work(); });  // A device that has failed runs nothing more.
  for (const Address object : objects) {
    std::unique_lock again{table_lock};
    recycle(*known_tables.load()->slabs.find(object), object, again);
  }
  return true;
}

/// The pool must have no objects but those whose frees are pending. Its slabs go back without a wait, as the
/// heap holds them back by itself.
void return_all_slabs(MallocPool& pool, std::unique_lock<BiasedLock>& lock) {
  SlabMap& slabs = known_tables.load()->slabs;
  for (const Address object : std::exchange(pool.pending_frees, {})) give_to(*slabs.find(object), object);
  std::vector<std::unique_ptr<Slab>> leaving;
  for (MallocPool::SlabList& list : pool.slab_lists) {
    list.spare = nullptr;
    list.with_room.clear_and_dispose([&](Slab* slab) { leaving.push_back(slabs.remove(*slab)); });
  }
  lock.unlock();
  for (const auto& slab : leaving) pool.return_block(slab->start());
}

void defer_free(MallocPool& pool, Address address, std::unique_lock<BiasedLock>& lock) {
  // One wait serves this many frees.
  constexpr std::size_t most_pending_frees = 4096;
  pool.pending_frees.insert(address);
  if (pool.pending_frees.size() == pool.live_objects) {
    return_all_slabs(pool, lock);
  } else if (pool.pending_frees.size() >= most_pending_frees) {
    lock.unlock();
    finish_pending_frees(pool);
  }
}

bool free_large(Tables& all, Address address, std::unique_lock<BiasedLock>& lock) {
  const auto block = all.blocks.extract(address);
  lock.unlock();
  if (block) block.mapped().pool->return_block(address);
  return !block.empty();
}

[[gnu::noinline]] bool free_slowly(Address address) {
  Tables* const all = known_tables.load(std::memory_order_acquire);
  if (all == nullptr) return false;
  std::unique_lock lock{table_lock};
  Slab* const slab = all->slabs.find(address);
  if (slab == nullptr) return free_large(*all, address, lock);

  check_live(*slab, address);
  MallocPool& pool = slab->pool();
  if (pool.defers_frees && !pool.origin.is_inherited()) {
    defer_free(pool, address, lock);
  } else {
    recycle(*slab, address, lock);
  }
  return true;
}

LiveMalloc live_malloc_at(Address address) {
  Tables& all = tables();
  const std::lock_guard lock{table_lock};
  if (const Slab* slab = all.slabs.find(address)) {
    check_live(*slab, address);
    return {&slab->pool(), slab->object_bytes()};
  }
  const auto found = all.blocks.find(address);
  if (found == all.blocks.end()) {
    fail(ErrorCode::foreign_pointer, "foreign pointer: {:#x} is no live block of plimsoll_malloc", address);
  }
  return found->second;
}

bool may_stay(const LiveMalloc& old, std::size_t bytes) {
  const std::size_t limit_bytes = old.pool->largest_object_bytes;
  if (limit_bytes == 0 || bytes > old.bytes) return false;
  return old.bytes <= limit_bytes ? Slab::class_of(bytes) == Slab::class_of(old.bytes)
                                  : bytes > old.bytes / 2;
}

/// A block that grows by little gets a little more, so that most such steps cost nothing.
std::size_t with_room_to_grow(const LiveMalloc& old, std::size_t bytes) noexcept {
  constexpr std::size_t largest_step_bytes = std::size_t{64} << 10U;
  const std::size_t limit_bytes = old.pool->largest_object_bytes;
  if (limit_bytes == 0 || old.bytes <= limit_bytes) return bytes;
  const std::size_t step_bytes = std::min(std::bit_floor(old.bytes) / 4, largest_step_bytes);
  return bytes > old.bytes && bytes - old.bytes < step_bytes ? align_up(bytes, step_bytes) : bytes;
}

/// Returns zero if the block must be copied to a new one instead.
Address resize_large(MallocPool& pool, Address address, std::size_t bytes, const char* label) {
  auto& blocks = tables().blocks;
  // The entry leaves the table meanwhile, because another thread may get the old address at once.
  std::unique_lock lock{table_lock};
  auto entry = blocks.extract(address);
  lock.unlock();
  if (!entry) return 0;
  const ScopeExit put_back{[&] {
    lock.lock();
    blocks.insert(std::move(entry));
  }};
  const Address resized = pool.resize_block(address, bytes, label_of_block(label));
  if (resized != 0) {
    entry.key() = resized;
    entry.mapped().bytes = bytes;
  }
  return resized;
}

}  // namespace

void set_pool(MallocPool& pool) noexcept { process_pool = &pool; }

void push_pool(MallocPool& pool) {
  if (pushed.depth == pushed.pools.size()) {
    fail(ErrorCode::invalid_argument, "{} kinds are pushed already: is a pop missing?", pushed.depth);
  }
  pushed.pools[pushed.depth++] = &pool;
  ++push_count;
}

void pop_pool() {
  if (pushed.depth == 0)
    fail(ErrorCode::invalid_argument, "this thread has pushed no kind that it could pop");
  --pushed.depth;
  --push_count;
}

// The fast paths here and in free call nothing, and so save no registers.
[[gnu::flatten]] Address allocate(std::size_t bytes, const char* label) {
  MallocPool* const pool = process_pool.load(std::memory_order_acquire);
  if (push_count.load(std::memory_order_relaxed) == 0 && pool != nullptr &&
      bytes - 1 < pool->largest_object_bytes && !pool->origin.is_inherited() && table_lock.try_lock_cheaply())
      [[likely]] {
    MallocPool::SlabList& list = pool->slab_lists[Slab::class_of(bytes)];
    if (!list.with_room.empty()) [[likely]] {
      const Address object = take_from(*pool, list);
      table_lock.unlock_cheaply();
      return object;
    }
    table_lock.unlock_cheaply();
  }
  return allocate_slowly(bytes, label);
}

Address allocate_cleared(std::size_t bytes, const char* label) {
  // Below this size, to write zeros costs little and spares the program the faults. glibc does the same.
  constexpr std::size_t least_lazy_bytes = std::size_t{32} << 20U;
  if (bytes < least_lazy_bytes) [[likely]] {
    const Address address = allocate(bytes, label);
    if (bytes != 0) std::memset(pointer_to(address), 0, bytes);
    return address;
  }
  MallocPool& pool = current_pool();
  const Address address = allocate_in(pool, bytes, label);
  if (pool.kind == MallocKind::host) {
    os::clear_lazily({address, bytes});
  } else {
    std::memset(pointer_to(address), 0, bytes);
  }
  return address;
}

Address reallocate(Address address, std::size_t bytes, const char* label) {
  const LiveMalloc old = live_malloc_at(address);
  MallocPool& pool = old.pool->in_this_process();
  if (may_stay(old, bytes)) return address;
  bytes = with_room_to_grow(old, bytes);
  if (&pool == old.pool && std::min(bytes, old.bytes) > pool.largest_object_bytes) {
    if (const Address resized = resize_large(pool, address, bytes, label)) return resized;
  }
  const Address moved = allocate_in(pool, bytes, label);
  ScopeExit undo{[&] { attempt([&] { free(moved); }); }};
  std::memcpy(pointer_to(moved), pointer_to(address), std::min(bytes, old.bytes));
  free(address);
  undo.dismiss();
  return moved;
}

[[gnu::flatten]] bool free(Address address) {
  const Tables* const all = known_tables.load(std::memory_order_acquire);
  if (all != nullptr && table_lock.try_lock_cheaply()) [[likely]] {
    Slab* const slab = all->slabs.find(address);
    const bool is_plain = slab != nullptr && slab->starts_object(address) && slab->is_live(address) &&
                          !slab->is_full() && !slab->pool().defers_frees &&
                          !may_release_slabs_after_free(*slab);
    if (is_plain) [[likely]] {
      slab->give(address);
      --slab->pool().live_objects;
    }
    table_lock.unlock_cheaply();
    if (is_plain) return true;
  }
  return free_slowly(address);
}

}  // namespace plimsoll::detail::malloc_heap
