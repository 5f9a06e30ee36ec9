// CUDA's arrays. The driver does not tell their size, so they count as their elements, without padding.

#include <algorithm>
#include <bit>

#include "tracer/hooks/cuda/memory/device_memory.hpp"

namespace plimsoll::tracer::cuda {
namespace {

std::size_t bits_per_element(unsigned format, unsigned channels) {
  switch (format) {
    case 0x01:  // The integers, without and with a sign.
    case 0x08: return std::size_t{8} * channels;
    case 0x02:
    case 0x09:
    case 0x10: return std::size_t{16} * channels;
    case 0x03:
    case 0x0a:
    case 0x20: return std::size_t{32} * channels;
    default: break;
  }
  // The normalised formats come in threes, of 8 and 16 bits in turn.
  if (format >= 0xc0 && format <= 0xcb)
    return std::size_t{(format - 0xc0) / 3 % 2 == 0 ? 8U : 16U} * channels;
  const bool is_compressed = format >= 0x91 && format <= 0x9e;
  return is_compressed ? 8 : 32;
}

std::size_t bytes_of_array(const cu::Array3DShape& shape, unsigned levels) {
  if ((shape.flags & (cu::array_sparse | cu::array_deferred_mapping)) != 0) return 0;
  const bool has_layers = (shape.flags & (cu::array_layered | cu::array_cubemap)) != 0;
  const auto most_levels = static_cast<unsigned>(
      std::bit_width(std::max({shape.width, shape.height, has_layers ? 1 : shape.depth, std::size_t{1}})));
  std::size_t elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, most_levels); ++level) {
    const auto at_level = [&](std::size_t extent) { return std::max<std::size_t>(extent >> level, 1); };
    elements += at_level(shape.width) * at_level(shape.height) *
                (has_layers ? std::max<std::size_t>(shape.depth, 1) : at_level(shape.depth));
  }
  return elements * bits_per_element(shape.format, shape.channels) / 8;
}

Status create_array(const Next& next, cu::Handle* made, const cu::Array3DShape* shape, unsigned levels) {
  DeviceMemory* memory = DeviceMemory::current();
  const std::size_t bytes = shape != nullptr ? bytes_of_array(*shape, levels) : 0;
  if (memory == nullptr || bytes == 0) return next();
  TracedBlock block = memory->new_block(bytes, Event::Source::image);
  block.name_kind = NameKind::object;
  return status_of(serve_from_driver(blocks(), block, next, made), next);
}

constexpr auto* destroy_array = free_in_driver<blocks, NameKind::object>;

}  // namespace

PLIMSOLL_CUDA_HOOK(cuArrayCreate, _v2, 3020,
                   [](const Next& next, cu::Handle* made, const cu::ArrayShape* flat) {
                     if (flat == nullptr) return next();
                     const cu::Array3DShape shape{flat->width,  flat->height,   0,
                                                  flat->format, flat->channels, 0};
                     return create_array(next, made, &shape, 1);
                   });
PLIMSOLL_CUDA_HOOK(cuArray3DCreate, _v2, 3020,
                   [](const Next& next, cu::Handle* made, const cu::Array3DShape* shape) {
                     return create_array(next, made, shape, 1);
                   });
PLIMSOLL_CUDA_HOOK(cuMipmappedArrayCreate, , 5000, create_array);
PLIMSOLL_CUDA_HOOK(cuArrayDestroy, , 2000, destroy_array);
PLIMSOLL_CUDA_HOOK(cuMipmappedArrayDestroy, , 5000, destroy_array);

}  // namespace plimsoll::tracer::cuda
