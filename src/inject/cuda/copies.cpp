// CUDA's copies and fills.

#include "inject/cuda/copy_ends.hpp"
#include "inject/cuda/handlers.hpp"
#include "inject/cuda/work_abi.hpp"

namespace plimsoll::inject::cuda {
namespace {

using Size = std::size_t;

CopyEnd end_at(cu::Pointer address) {
  int type = 0;
  int ordinal = 0;
  std::array which{cu::pointer_memory_type, cu::pointer_device_ordinal};
  std::array<void*, 2> answers{&type, &ordinal};
  real::pointer_attributes(which.size(), which.data(), answers.data(), address);
  return {address, type == cu::memory_type_device ? ordinal : cu::host_device};
}

CopyEnd end_on_device(cu::Pointer address) {
  CopyEnd end{address, 0};
  real::context_device(&end.device);
  return end;
}

CopyEnd end_on_host(const void* address) { return {detail::address_of(address)}; }
CopyEnd end_in_array(cu::Handle array) { return end_on_device(detail::address_of(array)); }

template <class Side>
CopyEnd end_of_side(const Side& side, Size rows) {
  const Size offset = (rows * side.pitch) + side.x_bytes;
  switch (side.memory_type) {
    case cu::memory_type_host: return {detail::address_of(side.host) + offset};
    case cu::memory_type_array: return end_in_array(side.array);
    default: return end_at(side.device + offset);
  }
}

Event rows_of(const cu::Copy2D* copy) {
  return copy_event(end_of_side(copy->to, copy->to.y), end_of_side(copy->from, copy->from.y),
                    copy->width_bytes * copy->height);
}

Event volume_of(const cu::Copy3D* copy) {
  const auto end = [](const cu::VolumeSide& side) {
    return end_of_side(side, (side.z * side.height) + side.y);
  };
  return copy_event(end(copy->to), end(copy->from), copy->width_bytes * copy->height * copy->depth);
}

Event anywhere(cu::Pointer to, cu::Pointer from, Size bytes) {
  return copy_event(end_at(to), end_at(from), bytes);
}
Event between_peers(cu::Pointer to, cu::Handle /*to_context*/, cu::Pointer from, cu::Handle /*from_context*/,
                    Size bytes) {
  return anywhere(to, from, bytes);
}
Event host_to_device(cu::Pointer to, const void* from, Size bytes) {
  return copy_event(end_on_device(to), end_on_host(from), bytes);
}
Event device_to_host(void* to, cu::Pointer from, Size bytes) {
  return copy_event(end_on_host(to), end_on_device(from), bytes);
}
Event host_to_array(cu::Handle to, Size /*offset*/, const void* from, Size bytes) {
  return copy_event(end_in_array(to), end_on_host(from), bytes);
}
Event array_to_host(void* to, cu::Handle from, Size /*offset*/, Size bytes) {
  return copy_event(end_on_host(to), end_in_array(from), bytes);
}
Event device_to_array(cu::Handle to, Size /*offset*/, cu::Pointer from, Size bytes) {
  return copy_event(end_in_array(to), end_at(from), bytes);
}
Event array_to_device(cu::Pointer to, cu::Handle from, Size /*offset*/, Size bytes) {
  return copy_event(end_at(to), end_in_array(from), bytes);
}
Event array_to_array(cu::Handle to, Size /*to_offset*/, cu::Handle from, Size /*from_offset*/, Size bytes) {
  return copy_event(end_in_array(to), end_in_array(from), bytes);
}

/// A batch is what small copies should become, so it is one command for each direction, at its first
/// addresses.
Status submit_batch(const Next& next, cu::Handle stream, Size count,
                    const std::function<Event(Size)>& piece_at) {
  std::map<std::uint64_t, Event> by_direction;
  const Status status = tracker().submit(next, stream, [&] {
    for (Size index = 0; index < count; ++index) {
      const Event piece = piece_at(index);
      const auto [entry, is_new] = by_direction.try_emplace(piece.memory, piece);
      if (!is_new) entry->second.bytes += piece.bytes;
    }
    return by_direction.empty() ? Event{.kind = Event::Kind::submit}
                                : by_direction.extract(by_direction.begin()).mapped();
  });
  for (const auto& [direction, command] : by_direction) tracker().count_also(next, stream, command);
  return status;
}

// NOLINTBEGIN(readability-non-const-parameter): CUDA's signatures.
template <class... Failed>
struct BatchForms {
  static Status linear(const Next& next, cu::Pointer* to, cu::Pointer* from, Size* bytes, Size count,
                       void* /*attributes*/, Size* /*attribute_starts*/, Size /*attribute_count*/,
                       Failed... /*failed*/, cu::Handle stream) {
    return submit_batch(next, stream, count,
                        [&](Size index) { return anywhere(to[index], from[index], bytes[index]); });
  }

  static Status volumes(const Next& next, Size count, cu::BatchCopy3D* copies, Failed... /*failed*/,
                        std::uint64_t /*flags*/, cu::Handle stream) {
    return submit_batch(next, stream, count, [&](Size index) {
      const auto end = [](const cu::BatchOperand& side) {
        return side.type == cu::operand_pointer ? end_at(side.pointer) : end_on_device(side.pointer);
      };
      const cu::BatchCopy3D& copy = copies[index];
      return copy_event(end(copy.to), end(copy.from), copy.extent[0] * copy.extent[1] * copy.extent[2]);
    });
  }
};
// NOLINTEND(readability-non-const-parameter)

}  // namespace

#define PLIMSOLL_PLAIN_COPY(name, suffix, version, describe) \
  PLIMSOLL_CUDA_STREAM_HOOK(name, suffix, _ptds, version, On::Copy<describe>::plain)
#define PLIMSOLL_COPY(name, suffix, version, describe)  \
  PLIMSOLL_PLAIN_COPY(name, suffix, version, describe); \
  PLIMSOLL_CUDA_STREAM_HOOK(name##Async, suffix, _ptsz, version, On::Copy<describe>::async)
#define PLIMSOLL_FILL(name, ...)                                                                   \
  PLIMSOLL_CUDA_STREAM_HOOK(name, _v2, _ptds, 3020, On::Command<cu::Pointer, __VA_ARGS__>::plain); \
  PLIMSOLL_CUDA_STREAM_HOOK(name##Async, , _ptsz, 3020, On::Command<cu::Pointer, __VA_ARGS__>::async)

PLIMSOLL_COPY(cuMemcpy, , 4000, anywhere);
PLIMSOLL_COPY(cuMemcpyPeer, , 4000, between_peers);
PLIMSOLL_COPY(cuMemcpyHtoD, _v2, 3020, host_to_device);
PLIMSOLL_COPY(cuMemcpyDtoH, _v2, 3020, device_to_host);
PLIMSOLL_COPY(cuMemcpyDtoD, _v2, 3020, anywhere);
PLIMSOLL_COPY(cuMemcpyHtoA, _v2, 3020, host_to_array);
PLIMSOLL_COPY(cuMemcpyAtoH, _v2, 3020, array_to_host);
PLIMSOLL_COPY(cuMemcpy2D, _v2, 3020, rows_of);
PLIMSOLL_COPY(cuMemcpy3D, _v2, 3020, volume_of);
PLIMSOLL_COPY(cuMemcpy3DPeer, , 4000, volume_of);
PLIMSOLL_PLAIN_COPY(cuMemcpyDtoA, _v2, 3020, device_to_array);
PLIMSOLL_PLAIN_COPY(cuMemcpyAtoD, _v2, 3020, array_to_device);
PLIMSOLL_PLAIN_COPY(cuMemcpyAtoA, _v2, 3020, array_to_array);
PLIMSOLL_PLAIN_COPY(cuMemcpy2DUnaligned, _v2, 3020, rows_of);

PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpyBatchAsync, , _ptsz, 12080, BatchForms<Size*>::linear);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpyBatchAsync, _v2, _ptsz, 13000, BatchForms<>::linear);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpy3DBatchAsync, , _ptsz, 12080, BatchForms<Size*>::volumes);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpy3DBatchAsync, _v2, _ptsz, 13000, BatchForms<>::volumes);

PLIMSOLL_FILL(cuMemsetD8, unsigned char, Size);
PLIMSOLL_FILL(cuMemsetD16, unsigned short, Size);
PLIMSOLL_FILL(cuMemsetD32, unsigned, Size);
PLIMSOLL_FILL(cuMemsetD2D8, Size, unsigned char, Size, Size);
PLIMSOLL_FILL(cuMemsetD2D16, Size, unsigned short, Size, Size);
PLIMSOLL_FILL(cuMemsetD2D32, Size, unsigned, Size, Size);

}  // namespace plimsoll::inject::cuda
