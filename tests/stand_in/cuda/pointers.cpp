// What programs ask about a pointer. As on a GPU, each mapped page is an allocation of its own.

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

constexpr cu::Result not_supported = 801;

/// The file's offsets are never used again, so they serve as ids.
std::uint64_t buffer_id_of(const Region& region) {
  const auto pages = region.owner->gpu.physical({region.range.address, 1});
  return pages.empty() ? region.range.address : pages.front().address;
}

std::set<std::uint64_t>& synchronizing_buffers() {
  static auto* const ids = new std::set<std::uint64_t>;
  return *ids;
}

const Region& known_region(Address address) {
  const Region* region = region_at(address);
  require(region != nullptr);
  return *region;
}

}  // namespace

cu::Result cuPointerGetAttribute(void* answer, int which, cu::Pointer address) {
  bool is_answered = true;
  const cu::Result result = entry([&] {
    const Region& region = known_region(address);
    const bool is_mapping = region.kind == Region::Kind::mapping;
    const auto give = [&](auto value) { std::memcpy(answer, &value, sizeof value); };
    switch (which) {
      case cu::pointer_buffer_id: give(buffer_id_of(region)); break;
      case cu::pointer_has_legacy_ipc: give(region.kind == Region::Kind::chunk); break;
      case cu::pointer_handle_types: give(is_mapping ? cu::handle_type_descriptor : 0); break;
      case cu::pointer_synchronizes_copies:
        give(synchronizing_buffers().contains(buffer_id_of(region)));
        break;
      default: is_answered = false;
    }
  });
  return is_answered ? result : cuPointerGetAttributes(1, &which, &answer, address);
}

cu::Result cuPointerSetAttribute(const void* value, int which, cu::Pointer address) {
  return entry([&] {
    const Region& region = known_region(address);
    require(which == cu::pointer_synchronizes_copies && *static_cast<const unsigned*>(value) == 1);
    if (region.kind == Region::Kind::mapping) throw Failure{not_supported};
    synchronizing_buffers().insert(buffer_id_of(region));
  });
}

/// It says only whether there is a page. The handle must not be used.
cu::Result cuMemRetainAllocationHandle(std::uint64_t* page, void* place) {
  return entry([&] {
    require(known_region(detail::address_of(place)).kind == Region::Kind::mapping);
    *page = 0;
  });
}

}  // namespace plimsoll::test
