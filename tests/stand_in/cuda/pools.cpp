// The memory that only programs ask for: each device's stream-ordered pool, pitched rows and arrays.

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

constexpr std::size_t pool_growth_bytes = std::size_t{32} << 20U;

/// Blocks are allocations of their own. What the pool holds beyond them is only a figure, which trimming
/// lowers.
struct StandInPool {
  std::map<Address, std::size_t> blocks;
  std::size_t used_bytes = 0;
  std::size_t reserved_bytes = 0;
  /// Until the pool is trimmed, other streams cannot have what is unused.
  cu::Handle last_freed_on = nullptr;
};

StandInPool& pool_of(const Context& context) {
  static auto* const pools = new std::map<const Context*, StandInPool>;
  return (*pools)[&context];
}

}  // namespace

cu::Result cuDeviceGetMemPool(cu::Handle* pool, cu::Device device) {
  return entry([&] { *pool = &pool_of(context_of(device)); });
}

cu::Result cuMemAllocAsync(cu::Pointer* address, std::size_t bytes, cu::Handle stream) {
  return entry([&] {
    Context& context = *stream_of(stream).context;
    *address = context.gpu.allocate_chunk(bytes);
    add_region(Region::Kind::chunk, {*address, bytes});
    StandInPool& pool = pool_of(context);
    pool.blocks[*address] = bytes;
    pool.used_bytes += bytes;
    if (pool.last_freed_on != nullptr && pool.last_freed_on != stream)
      pool.reserved_bytes += detail::round_up(bytes, pool_growth_bytes);
    pool.reserved_bytes = std::max(pool.reserved_bytes, detail::round_up(pool.used_bytes, pool_growth_bytes));
  });
}

cu::Result cuMemFreeAsync(cu::Pointer address, cu::Handle stream) {
  const cu::Result result = entry([&] {
    StandInPool& pool = pool_of(*stream_of(stream).context);
    if (const auto block = pool.blocks.extract(address)) pool.used_bytes -= block.mapped();
    pool.last_freed_on = stream;
  });
  if (result != cu::success) return result;
  cuStreamSynchronize(stream);
  return cuMemFree_v2(address);
}

cu::Result cuMemPoolGetAttribute(cu::Handle handle, int which, void* answer) {
  return entry([&] {
    require(which == cu::pool_reserved_now || which == cu::pool_used_now);
    const auto& pool = *static_cast<StandInPool*>(handle);
    *static_cast<std::uint64_t*>(answer) = which == cu::pool_used_now ? pool.used_bytes : pool.reserved_bytes;
  });
}

cu::Result cuMemPoolTrimTo(cu::Handle handle, std::size_t bytes) {
  return entry([&] {
    auto& pool = *static_cast<StandInPool*>(handle);
    pool.last_freed_on = nullptr;
    pool.reserved_bytes =
        std::min(pool.reserved_bytes, detail::round_up(std::max(pool.used_bytes, bytes), pool_growth_bytes));
  });
}

cu::Result cuDeviceGetGraphMemAttribute(cu::Device /*device*/, int /*which*/, void* answer) {
  return entry([&] { *static_cast<std::uint64_t*>(answer) = 0; });
}

cu::Result cuCtxRecordEvent(cu::Handle context, cu::Handle handle) {
  return entry([&] {
    require(context == &current_context());
    for (Capture* capture : state().captures) ruin(*capture, capture_unsupported);
    Event& event = event_of(handle);
    event.point = current_context().gpu.end_of_all();
    event.first_query.reset();
  });
}

cu::Result cuMemAllocPitch_v2(cu::Pointer* address, std::size_t* pitch, std::size_t row_bytes,
                              std::size_t rows, unsigned /*element_bytes*/) {
  *pitch = detail::round_up(row_bytes, 512);
  return cuMemAlloc_v2(address, *pitch * rows);
}

cu::Result cuMemGetAddressRange_v2(cu::Pointer* start, std::size_t* bytes, cu::Pointer address) {
  return entry([&] {
    const Region* region = region_at(address);
    if (region == nullptr) throw Failure{not_found};
    *start = region->range.address;
    *bytes = region->range.bytes;
  });
}

cu::Result cuArrayCreate_v2(cu::Handle* array, const cu::ArrayShape* shape) {
  cu::Pointer address = 0;
  const cu::Result result =
      cuMemAlloc_v2(&address, shape->width * shape->height * shape->channels * sizeof(float));
  *array = detail::pointer_to(address);
  return result;
}

cu::Result cuArrayDestroy(cu::Handle array) { return cuMemFree_v2(detail::address_of(array)); }

}  // namespace plimsoll::test
