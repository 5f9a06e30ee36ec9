#include "library/malloc/malloc.hpp"

#include <cstring>
#include <memory>
#include <unordered_map>
#include <vector>

#include "library/malloc/biased_lock.hpp"
#include "library/malloc/slab_map.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail::malloc_heap {
namespace {

/// A live object or block, and the bytes that it may use.
struct Holding {
  MallocSpace* space = nullptr;
  std::size_t bytes = 0;
};

struct Tables {
  SlabMap slabs;
  std::unordered_map<Address, Holding> blocks;
};

/// No heap is called under it. It is held across fork, so that a child can go on with its parent's objects.
constinit BiasedLock table_lock;
/// Never destroyed, and null until the first allocation.
std::atomic<Tables*> known_tables{nullptr};
std::atomic<MallocSpace*> process_space{nullptr};

struct SpaceStack {
  std::array<MallocSpace*, 32> spaces{};
  std::size_t depth = 0;
};
constinit thread_local SpaceStack pushed;
/// Of all threads. While there are none, the fast path saves itself the look at thread-local storage.
std::atomic<std::size_t> push_count{0};

Tables& tables() {
  const std::lock_guard lock{process_mutex()};
  if (known_tables == nullptr) {
    // The child gets a new lock, as a thread that it lacks may have been half way into the old one.
    os::on_fork([] { table_lock.lock(); }, [] { table_lock.unlock(); },
                [] { std::construct_at(&table_lock); });
    known_tables = new Tables;
  }
  return *known_tables;
}

MallocSpace& renew(MallocSpace* space) {
  MallocSpace& own =
      space != nullptr ? space->in_this_process() : MallocSpace::open(nullptr, MallocKind::host);
  return process_space.compare_exchange_strong(space, &own) ? own : space->in_this_process();
}

MallocSpace& current_space() {
  if (pushed.depth != 0) {
    MallocSpace*& top = pushed.spaces[pushed.depth - 1];
    return *(top = &top->in_this_process());
  }
  MallocSpace* space = process_space.load(std::memory_order_acquire);
  return space != nullptr && !space->origin.is_inherited() ? *space : renew(space);
}

Address take_from(MallocSpace& space, MallocSpace::Shelf& shelf) noexcept {
  Slab& slab = shelf.with_room.front();
  const Address object = slab.take();
  if (slab.is_full()) [[unlikely]] {
    shelf.with_room.pop_front();
  }
  ++space.live_objects;
  return object;
}

Address take_from_new_slab(MallocSpace& space, std::size_t size_class) {
  SlabMap& slabs = tables().slabs;
  const Address start = space.take_block(Slab::bytes, Slab::bytes, "small mallocs");
  ScopeExit undo{[&] { attempt([&] { space.return_block(start); }); }};
  auto slab = std::make_unique<Slab>(space, start, size_class);
  const std::lock_guard lock{table_lock};
  space.shelves[size_class].with_room.push_front(slabs.insert(std::move(slab)));
  undo.dismiss();
  return take_from(space, space.shelves[size_class]);
}

Address take_large(MallocSpace& space, std::size_t bytes, const char* label) {
  auto& blocks = tables().blocks;
  const Address address = space.take_block(bytes, granule_bytes, label != nullptr ? label : "malloc");
  ScopeExit undo{[&] { attempt([&] { space.return_block(address); }); }};
  const std::lock_guard lock{table_lock};
  blocks[address] = {&space, bytes};
  undo.dismiss();
  return address;
}

bool finish_pending_frees(MallocSpace& space);

Address try_allocate_in(MallocSpace& space, std::size_t bytes, const char* label) {
  if (bytes > space.largest_object_bytes) return take_large(space, bytes, label);
  const std::size_t size_class = Slab::class_of(bytes);
  {
    const std::lock_guard lock{table_lock};
    MallocSpace::Shelf& shelf = space.shelves[size_class];
    if (!shelf.with_room.empty()) [[likely]] {
      return take_from(space, shelf);
    }
  }
  return take_from_new_slab(space, size_class);
}

Address allocate_in(MallocSpace& space, std::size_t bytes, const char* label) {
  try {
    return try_allocate_in(space, bytes, label);
  } catch (const OutOfMemory&) {
    if (!finish_pending_frees(space)) throw;
  }
  return try_allocate_in(space, bytes, label);
}

[[gnu::noinline]] Address allocate_with_care(std::size_t bytes, const char* label) {
  return bytes != 0 ? allocate_in(current_space(), bytes, label) : 0;
}

void check_live(const Slab& slab, Address address) {
  if (!slab.starts_object(address)) [[unlikely]] {
    fail(ErrorCode::interior_pointer,
         "interior pointer: {:#x} lies among mallocs of {} bytes, and starts none", address,
         slab.object_bytes());
  }
  if (!slab.is_live(address) || slab.space().pending_frees.contains(address)) [[unlikely]] {
    fail(ErrorCode::double_free, "double free or use after free: {:#x} is not a live malloc", address);
  }
}

MallocSpace::Shelf& shelf_of(const Slab& slab) noexcept { return slab.space().shelves[slab.size_class()]; }

bool needs_tidying_after_free(const Slab& slab) noexcept {
  return slab.live_count() == 1 && (shelf_of(slab).spare != &slab || slab.space().live_objects == 1);
}

/// Keeps `emptied` as the spare of its class or gives it back. With a space's last object all its slabs go.
void tidy_up(Slab& emptied, std::unique_lock<BiasedLock>& lock) {
  MallocSpace& space = emptied.space();
  std::array<std::unique_ptr<Slab>, Slab::class_count + 1> leaving;
  const auto remove = [](MallocSpace::Shelf& shelf, Slab& slab) {
    shelf.with_room.erase(shelf.with_room.iterator_to(slab));
    return known_tables.load()->slabs.remove(slab);
  };
  MallocSpace::Shelf& own = shelf_of(emptied);
  Slab* const former = std::exchange(own.spare, &emptied);
  if (former != nullptr && former != &emptied && former->live_count() == 0)
    leaving.back() = remove(own, *former);
  for (std::size_t index = 0; space.live_objects == 0 && index < Slab::class_count; ++index) {
    MallocSpace::Shelf& shelf = space.shelves[index];
    if (Slab* spare = std::exchange(shelf.spare, nullptr)) leaving[index] = remove(shelf, *spare);
  }
  lock.unlock();
  for (const auto& slab : leaving) {
    if (slab) space.return_block(slab->start());
  }
}

/// Puts a freed object back among those of its slab that can be handed out.
void give_to(Slab& slab, Address address) noexcept {
  if (slab.is_full()) shelf_of(slab).with_room.push_front(slab);
  slab.give(address);
  --slab.space().live_objects;
}

/// It may release the lock.
void recycle(Slab& slab, Address address, std::unique_lock<BiasedLock>& lock) {
  const bool needs_tidying = needs_tidying_after_free(slab);
  give_to(slab, address);
  if (needs_tidying) tidy_up(slab, lock);
}

/// Waits for the device, and recycles the objects whose frees were pending. False if there were none.
bool finish_pending_frees(MallocSpace& space) {
  std::unique_lock lock{table_lock};
  const auto objects = std::exchange(space.pending_frees, {});
  lock.unlock();
  if (objects.empty()) return false;
  attempt([&] { space.core->driver().wait_for_all_work(); });  // A device that has failed runs nothing more.
  for (const Address object : objects) {
    std::unique_lock again{table_lock};
    recycle(*known_tables.load()->slabs.find(object), object, again);
  }
  return true;
}

/// For a space with no objects but those whose frees are pending. Its slabs go back without a wait, as the
/// heap holds them back by itself.
void return_all_slabs(MallocSpace& space, std::unique_lock<BiasedLock>& lock) {
  SlabMap& slabs = known_tables.load()->slabs;
  for (const Address object : std::exchange(space.pending_frees, {})) give_to(*slabs.find(object), object);
  std::vector<std::unique_ptr<Slab>> leaving;
  for (MallocSpace::Shelf& shelf : space.shelves) {
    shelf.spare = nullptr;
    shelf.with_room.clear_and_dispose([&](Slab* slab) { leaving.push_back(slabs.remove(*slab)); });
  }
  lock.unlock();
  for (const auto& slab : leaving) space.return_block(slab->start());
}

void defer_free(MallocSpace& space, Address address, std::unique_lock<BiasedLock>& lock) {
  // One wait serves this many frees.
  constexpr std::size_t most_pending_frees = 4096;
  space.pending_frees.insert(address);
  if (space.pending_frees.size() == space.live_objects) {
    return_all_slabs(space, lock);
  } else if (space.pending_frees.size() >= most_pending_frees) {
    lock.unlock();
    finish_pending_frees(space);
  }
}

bool free_large(Tables& all, Address address, std::unique_lock<BiasedLock>& lock) {
  const auto block = all.blocks.extract(address);
  lock.unlock();
  if (block) block.mapped().space->return_block(address);
  return !block.empty();
}

[[gnu::noinline]] bool free_with_care(Address address) {
  Tables* const all = known_tables.load(std::memory_order_acquire);
  if (all == nullptr) return false;
  std::unique_lock lock{table_lock};
  Slab* const slab = all->slabs.find(address);
  if (slab == nullptr) return free_large(*all, address, lock);

  check_live(*slab, address);
  MallocSpace& space = slab->space();
  if (space.defers_frees && !space.origin.is_inherited()) {
    defer_free(space, address, lock);
  } else {
    recycle(*slab, address, lock);
  }
  return true;
}

Holding holding_at(Address address) {
  Tables& all = tables();
  const std::lock_guard lock{table_lock};
  if (const Slab* slab = all.slabs.find(address)) {
    check_live(*slab, address);
    return {&slab->space(), slab->object_bytes()};
  }
  const auto found = all.blocks.find(address);
  if (found == all.blocks.end()) {
    fail(ErrorCode::foreign_pointer, "foreign pointer: {:#x} is no live block of plimsoll_malloc", address);
  }
  return found->second;
}

bool may_stay(const Holding& old, std::size_t bytes) {
  const std::size_t limit_bytes = old.space->largest_object_bytes;
  if (limit_bytes == 0 || bytes > old.bytes) return false;
  return old.bytes <= limit_bytes ? Slab::class_of(bytes) == Slab::class_of(old.bytes)
                                  : bytes > old.bytes / 2;
}

}  // namespace

void set_space(MallocSpace& space) noexcept { process_space = &space; }

void push_space(MallocSpace& space) {
  if (pushed.depth == pushed.spaces.size()) {
    fail(ErrorCode::invalid_argument, "{} kinds are pushed already: is a pop missing?", pushed.depth);
  }
  pushed.spaces[pushed.depth++] = &space;
  ++push_count;
}

void pop_space() {
  if (pushed.depth == 0)
    fail(ErrorCode::invalid_argument, "this thread has pushed no kind that it could pop");
  --pushed.depth;
  --push_count;
}

// The fast paths here and in free call nothing, and so save no registers.
[[gnu::flatten]] Address allocate(std::size_t bytes, const char* label) {
  MallocSpace* const space = process_space.load(std::memory_order_acquire);
  if (push_count.load(std::memory_order_relaxed) == 0 && space != nullptr &&
      bytes - 1 < space->largest_object_bytes && !space->origin.is_inherited() &&
      table_lock.try_lock_cheaply()) [[likely]] {
    MallocSpace::Shelf& shelf = space->shelves[Slab::class_of(bytes)];
    if (!shelf.with_room.empty()) [[likely]] {
      const Address object = take_from(*space, shelf);
      table_lock.unlock_cheaply();
      return object;
    }
    table_lock.unlock_cheaply();
  }
  return allocate_with_care(bytes, label);
}

Address reallocate(Address address, std::size_t bytes, const char* label) {
  const Holding old = holding_at(address);
  MallocSpace& space = old.space->in_this_process();
  if (may_stay(old, bytes)) return address;
  const Address moved = allocate_in(space, bytes, label);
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
                          !slab->is_full() && !slab->space().defers_frees && !needs_tidying_after_free(*slab);
    if (is_plain) [[likely]] {
      slab->give(address);
      --slab->space().live_objects;
    }
    table_lock.unlock_cheaply();
    if (is_plain) return true;
  }
  return free_with_care(address);
}

}  // namespace plimsoll::detail::malloc_heap
