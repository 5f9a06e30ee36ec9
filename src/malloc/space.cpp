#include "malloc/space.hpp"

#include <list>

#include "device/registry.hpp"

namespace plimsoll::detail {
namespace {

AllocateOptions options_for(MallocKind kind) {
  AllocateOptions options{.avoid_stream_waits = true};
  if (kind == MallocKind::host) return options;
  options.kind = kind == MallocKind::pinned ? MemoryKind::pinned : MemoryKind::managed;
  if (kind == MallocKind::managed_on_host) options.affinity = Affinity::host;
  return options;
}

}  // namespace

MallocSpace& MallocSpace::open(const DeviceCore* device, MallocKind kind) {
  const std::shared_ptr<DeviceCore> core =
      kind == MallocKind::host ? private_system_device()
      : device != nullptr      ? std::const_pointer_cast<DeviceCore>(device->shared_from_this())
                               : open_device("auto", {});
  core->refuse_after_fork();
  if (kind != MallocKind::host) core->pools().for_options(options_for(kind));

  const std::lock_guard lock{process_mutex()};
  static auto* const spaces = new std::list<MallocSpace>;
  for (MallocSpace& space : *spaces) {
    if (space.core == core && space.kind == kind) return space;
  }
  auto stream = core->make_stream();
  MallocSpace& space = spaces->emplace_back();
  space.largest_object_bytes = core->debugger() == nullptr ? Slab::largest_object_bytes : 0;
  space.kind = kind;
  space.core = core;
  space.stream = std::move(stream);
  return space;
}

Address MallocSpace::take_block(std::size_t bytes, std::size_t alignment, std::string_view label) const {
  AllocateOptions options = options_for(kind);
  options.alignment = alignment;
  options.label = label;
  return core->allocate(bytes, stream->ref(), options, {});
}

}  // namespace plimsoll::detail
