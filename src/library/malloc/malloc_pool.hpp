#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>
#include <string_view>
#include <unordered_set>

#include "library/device/device_core.hpp"
#include "library/malloc/slab.hpp"

namespace plimsoll::detail {

/// The values equal those of plimsoll_malloc_kind.
enum class MallocKind : std::uint8_t { host, pinned, managed_on_host, managed_on_device };

/// Holds what malloc has of one kind on one device. Pools are never destroyed.
struct MallocPool {
  /// A null device is "auto". Throws if the device lacks the kind.
  static MallocPool& open(const DeviceCore* device, MallocKind kind);

  /// In a forked child, new blocks come from a pool of its own.
  MallocPool& in_this_process() { return origin.is_inherited() ? open(core.get(), kind) : *this; }

  [[nodiscard]] Address take_block(std::size_t bytes, std::size_t alignment, std::string_view label) const;
  /// Returns zero if the block must be copied to a new one instead.
  [[nodiscard]] Address resize_block(Address address, std::size_t bytes, std::string_view label) const;
  void return_block(Address address) const;

  Origin origin;
  /// It is zero in debug mode, where every object is a block with guards of its own.
  std::size_t largest_object_bytes = 0;
  MallocKind kind = MallocKind::host;
  /// The vendor's own free would wait for the device, so queued work may still use what the program frees.
  bool defers_frees = false;
  /// Its spare slabs outlast its last object, until the budget's account asks for them.
  bool keeps_spares = false;
  std::atomic<bool> has_reclaimer{false};
  std::shared_ptr<DeviceCore> core;
  /// It never gets work, so its blocks are ready at once.
  std::shared_ptr<StreamOwner> stream;

  // The allocator's lock guards the rest.
  struct SlabList {
    boost::intrusive::list<Slab, boost::intrusive::constant_time_size<false>> with_room;
    /// It is kept even when empty, so that one object that comes and goes does not cost a slab each time.
    Slab* spare = nullptr;
  };
  /// It includes the objects whose frees are pending.
  std::size_t live_objects = 0;
  /// These objects have been freed since the last wait for the device. Their slabs still count them as live.
  std::unordered_set<Address> pending_frees;
  std::array<SlabList, Slab::class_count> slab_lists{};
};

}  // namespace plimsoll::detail
