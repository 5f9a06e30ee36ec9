// CUDA's copies and fills.

#include "tracer/hooks/cuda/hooks.hpp"
#include "tracer/hooks/cuda/memory/bounds.hpp"
#include "tracer/hooks/cuda/paging/submissions.hpp"
#include "tracer/work/copy_end.hpp"

namespace plimsoll::tracer::cuda {
namespace {

using Size = std::size_t;

CopyEnd end_at(cu::Pointer address) {
  int type = 0;
  int ordinal = 0;
  std::array which{cu::pointer_memory_type, cu::pointer_device_ordinal};
  std::array<void*, 2> answers{&type, &ordinal};
  real::pointer_attributes(which.size(), which.data(), answers.data(), address);
  if (type == cu::memory_type_device) return {address, ordinal};
  const auto paged = pagers::block_around(address);
  return {address, paged ? paged->ordinal : CopyEnd::host};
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

// What each form reaches of the devices' linear memory.
namespace reach {

Reach of_both(cu::Pointer to, cu::Pointer from, Size bytes) { return {{{to, bytes}, {from, bytes}}}; }
Reach of_peers(cu::Pointer to, cu::Handle /*to_context*/, cu::Pointer from, cu::Handle /*from_context*/,
               Size bytes) {
  return of_both(to, from, bytes);
}
Reach of_upload(cu::Pointer to, const void* /*from*/, Size bytes) { return {{{to, bytes}}}; }
Reach of_download(void* /*to*/, cu::Pointer from, Size bytes) { return {{{from, bytes}}}; }
Reach of_copy_to_array(cu::Handle /*to*/, Size /*offset*/, cu::Pointer from, Size bytes) {
  return {{{from, bytes}}};
}
Reach of_copy_from_array(cu::Pointer to, cu::Handle /*from*/, Size /*offset*/, Size bytes) {
  return {{{to, bytes}}};
}

template <class Side>
detail::Range of_side(const Side& side, Size first_row, Size row_bytes, Size rows) {
  if (side.memory_type == cu::memory_type_host || side.memory_type == cu::memory_type_array) return {};
  // From the pointer that the program names, as its offsets may lead into a neighbour.
  if (row_bytes == 0 || rows == 0) return {};
  return rows_at(side.device, side.x_bytes + row_bytes, first_row + rows, side.pitch);
}

Reach of_rows(const cu::Copy2D* copy) {
  if (copy == nullptr) return {};
  return {of_side(copy->to, copy->to.y, copy->width_bytes, copy->height),
          of_side(copy->from, copy->from.y, copy->width_bytes, copy->height)};
}

Reach of_volume(const cu::Copy3D* copy) {
  if (copy == nullptr || copy->depth == 0) return {};
  const auto end = [&](const cu::VolumeSide& side) {
    return of_side(side, ((side.z + copy->depth - 1) * side.height) + side.y, copy->width_bytes,
                   copy->height);
  };
  return {end(copy->to), end(copy->from)};
}

/// Where an end is an array, the size of an element is not known here.
Reach of_batched_volume(const cu::BatchCopy3D& copy) {
  if (copy.to.type != cu::operand_pointer || copy.from.type != cu::operand_pointer) return {};
  const auto [width, height, depth] = copy.extent;
  if (height == 0 || depth == 0) return {};
  const auto end = [&](const cu::BatchOperand& side) {
    const Size pitch = side.layout[0] != 0 ? side.layout[0] : width;
    const Size slice_rows = side.layout[1] != 0 ? side.layout[1] : height;
    return rows_at(side.pointer, width, ((depth - 1) * slice_rows) + height, pitch);
  };
  return {end(copy.to), end(copy.from)};
}

template <class Value>
Reach of_fill(cu::Pointer to, Value /*value*/, Size count) {
  return {rows_at(to, sizeof(Value), count, sizeof(Value))};
}

template <class Value>
Reach of_filled_rows(cu::Pointer to, Size pitch, Value /*value*/, Size width, Size height) {
  return {rows_at(to, rows_at(to, sizeof(Value), width, sizeof(Value)).bytes, height, pitch)};
}

}  // namespace reach

/// Shows the pagers those ends that are not empty.
Status show_ends(const Next& next, cu::Handle handle, std::span<detail::Range> ends,
                 const std::function<Status()>& submit) {
  const auto empty = std::ranges::remove(ends, std::size_t{0}, &detail::Range::bytes);
  return show_and_submit(next, handle, {.ranges = ends.first(ends.size() - empty.size())}, submit);
}

/// `is_implied` says that the command takes no stream.
Status submit_checked(const Next& next, cu::Handle handle, bool is_implied, const Reach& reach,
                      const std::function<Status()>& submit) {
  const auto show = [&] {
    Reach ends = reach;
    return is_shown_to_pagers(next, handle) ? show_ends(next, handle, ends, submit) : submit();
  };
  if (!has_heap_blocks()) return show();
  return submit_within_blocks(
      reach, is_implied ? std::optional{tracker().stream_of(next, nullptr)} : std::nullopt, std::cref(show));
}

/// The two forms of `Command`, behind the checks that the heap's blocks need.
template <auto ReachOf, class Command, class = decltype(ReachOf)>
struct Checked;
template <auto ReachOf, class Command, class... Parameters>
struct Checked<ReachOf, Command, Reach (*)(Parameters...)> {
  static Status plain(const Next& next, Parameters... arguments) {
    const auto submit = [&] { return Command::plain(next, arguments...); };
    return submit_checked(next, nullptr, true, ReachOf(arguments...), std::cref(submit));
  }
  static Status async(const Next& next, Parameters... arguments, cu::Handle stream) {
    const auto submit = [&] { return Command::async(next, arguments..., stream); };
    return submit_checked(next, stream, false, ReachOf(arguments...), std::cref(submit));
  }
};

/// A copy whose ends may be on two cards.
struct CopyAnywhere {
  static Status plain(const Next& next, cu::Pointer to, cu::Pointer from, Size bytes) {
    // Between devices the driver does not wait either.
    return contexts_if_unreachable(to, from) ? async(next, to, from, bytes, nullptr)
                                             : On::Copy<anywhere>::plain(next, to, from, bytes);
  }
  static Status async(const Next& next, cu::Pointer to, cu::Pointer from, Size bytes, cu::Handle stream) {
    const auto contexts = contexts_if_unreachable(to, from);
    if (!contexts) return On::Copy<anywhere>::async(next, to, from, bytes, stream);
    const auto as_peers = [&] {
      return real::copy_peer(to, (*contexts)[0], from, (*contexts)[1], bytes,
                             tracker().stream_of(next, stream));
    };
    return On::Copy<anywhere>::async(next.instead(as_peers), to, from, bytes, stream);
  }
};

/// A batch is what small copies should become, so it is one command for each direction, at its first
/// addresses.
Status submit_pieces(const Next& next, cu::Handle stream, Size count,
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

Status submit_batch(const Next& next, cu::Handle stream, Size count,
                    const std::function<Reach(Size)>& reach_at, const std::function<Event(Size)>& piece_at) {
  for (Size index = 0; index < count && has_heap_blocks(); ++index) {
    if (!stays_in_blocks(reach_at(index))) return cu::invalid_value;
  }
  const auto submit = [&] { return submit_pieces(next, stream, count, piece_at); };
  if (!is_shown_to_pagers(next, stream)) return submit();
  std::vector<detail::Range> ends;
  for (Size index = 0; index < count; ++index) std::ranges::copy(reach_at(index), std::back_inserter(ends));
  return show_ends(next, stream, ends, std::cref(submit));
}

// NOLINTBEGIN(readability-non-const-parameter): CUDA's signatures.
template <class... Failed>
struct BatchForms {
  static Status linear(const Next& next, cu::Pointer* to, cu::Pointer* from, Size* bytes, Size count,
                       void* /*attributes*/, Size* /*attribute_starts*/, Size /*attribute_count*/,
                       Failed... /*failed*/, cu::Handle stream) {
    if (to == nullptr || from == nullptr || bytes == nullptr) return next();
    return submit_batch(
        next, stream, count, [&](Size index) { return reach::of_both(to[index], from[index], bytes[index]); },
        [&](Size index) { return anywhere(to[index], from[index], bytes[index]); });
  }

  static Status volumes(const Next& next, Size count, cu::BatchCopy3D* copies, Failed... /*failed*/,
                        std::uint64_t /*flags*/, cu::Handle stream) {
    if (copies == nullptr) return next();
    const auto reach_at = [&](Size index) { return reach::of_batched_volume(copies[index]); };
    return submit_batch(next, stream, count, reach_at, [&](Size index) {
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

Reach reach_of_volume(const cu::Copy3D* copy) { return reach::of_volume(copy); }

#define PLIMSOLL_PLAIN_COPY(name, suffix, version, ...) \
  PLIMSOLL_CUDA_STREAM_HOOK(name, suffix, _ptds, version, __VA_ARGS__::plain)
#define PLIMSOLL_COPY(name, suffix, version, ...)          \
  PLIMSOLL_PLAIN_COPY(name, suffix, version, __VA_ARGS__); \
  PLIMSOLL_CUDA_STREAM_HOOK(name##Async, suffix, _ptsz, version, __VA_ARGS__::async)
#define PLIMSOLL_FILL(name, reach_of, ...)                                                    \
  PLIMSOLL_CUDA_STREAM_HOOK(name, _v2, _ptds, 3020,                                           \
                            Checked<reach_of, On::Command<cu::Pointer, __VA_ARGS__>>::plain); \
  PLIMSOLL_CUDA_STREAM_HOOK(name##Async, , _ptsz, 3020,                                       \
                            Checked<reach_of, On::Command<cu::Pointer, __VA_ARGS__>>::async)

PLIMSOLL_COPY(cuMemcpy, , 4000, Checked<reach::of_both, CopyAnywhere>);
PLIMSOLL_COPY(cuMemcpyPeer, , 4000, Checked<reach::of_peers, On::Copy<between_peers>>);
PLIMSOLL_COPY(cuMemcpyHtoD, _v2, 3020, Checked<reach::of_upload, On::Copy<host_to_device>>);
PLIMSOLL_COPY(cuMemcpyDtoH, _v2, 3020, Checked<reach::of_download, On::Copy<device_to_host>>);
PLIMSOLL_COPY(cuMemcpyDtoD, _v2, 3020, Checked<reach::of_both, CopyAnywhere>);
PLIMSOLL_COPY(cuMemcpyHtoA, _v2, 3020, On::Copy<host_to_array>);
PLIMSOLL_COPY(cuMemcpyAtoH, _v2, 3020, On::Copy<array_to_host>);
PLIMSOLL_COPY(cuMemcpy2D, _v2, 3020, Checked<reach::of_rows, On::Copy<rows_of>>);
PLIMSOLL_COPY(cuMemcpy3D, _v2, 3020, Checked<reach::of_volume, On::Copy<volume_of>>);
PLIMSOLL_COPY(cuMemcpy3DPeer, , 4000, Checked<reach::of_volume, On::Copy<volume_of>>);
PLIMSOLL_PLAIN_COPY(cuMemcpyDtoA, _v2, 3020, Checked<reach::of_copy_to_array, On::Copy<device_to_array>>);
PLIMSOLL_PLAIN_COPY(cuMemcpyAtoD, _v2, 3020, Checked<reach::of_copy_from_array, On::Copy<array_to_device>>);
PLIMSOLL_PLAIN_COPY(cuMemcpyAtoA, _v2, 3020, On::Copy<array_to_array>);
PLIMSOLL_PLAIN_COPY(cuMemcpy2DUnaligned, _v2, 3020, Checked<reach::of_rows, On::Copy<rows_of>>);

PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpyBatchAsync, , _ptsz, 12080, BatchForms<Size*>::linear);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpyBatchAsync, _v2, _ptsz, 13000, BatchForms<>::linear);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpy3DBatchAsync, , _ptsz, 12080, BatchForms<Size*>::volumes);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemcpy3DBatchAsync, _v2, _ptsz, 13000, BatchForms<>::volumes);

PLIMSOLL_FILL(cuMemsetD8, reach::of_fill<unsigned char>, unsigned char, Size);
PLIMSOLL_FILL(cuMemsetD16, reach::of_fill<unsigned short>, unsigned short, Size);
PLIMSOLL_FILL(cuMemsetD32, reach::of_fill<unsigned>, unsigned, Size);
PLIMSOLL_FILL(cuMemsetD2D8, reach::of_filled_rows<unsigned char>, Size, unsigned char, Size, Size);
PLIMSOLL_FILL(cuMemsetD2D16, reach::of_filled_rows<unsigned short>, Size, unsigned short, Size, Size);
PLIMSOLL_FILL(cuMemsetD2D32, reach::of_filled_rows<unsigned>, Size, unsigned, Size, Size);

}  // namespace plimsoll::tracer::cuda
