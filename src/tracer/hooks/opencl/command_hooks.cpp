// All that goes into a queue.

#include "support/base/error.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::inject::opencl {
namespace {

using mirror::copy_between;
using mirror::Side;
/// An origin or an extent in three dimensions.
using Box = const Size*;

/// A command that the runtime has taken, so its arguments are valid. Without a label it has its function's
/// name.
struct Taken {
  const mirror::Device& device;
  /// What a map returned.
  void* mapped = nullptr;
  Event command{.kind = Event::Kind::submit};
  bool has_waited = false;

  [[nodiscard]] Side in(Handle buffer, Size offset = 0) const {
    return state().blocks().side_of_buffer(buffer, offset, device);
  }
  void copy(const Side& to, const Side& from, Size bytes, Uint is_blocking = ocl::non_blocking) {
    command = copy_between(to, from, bytes);
    has_waited = is_blocking != ocl::non_blocking;
  }
  void map(const Side& side, const void* pointer, Size bytes, Bits flags, Uint is_blocking) {
    command = state().map(side, pointer, bytes, (flags & ocl::map_overwrite) == 0, flags != ocl::map_read);
    has_waited = is_blocking != ocl::non_blocking;
  }
};

Side at(const void* pointer) { return state().blocks().side_of_pointer(pointer); }
Size volume_of(const Size* extent) { return extent[0] * extent[1] * extent[2]; }
Size bytes_in_image(Handle image, const Size* extent) {
  return volume_of(extent) * state().runtime().image_element_bytes.value<Size>(image);
}
Size offset_of_box(const Size* origin, const Size* extent, Size row_pitch, Size slice_pitch) {
  if (row_pitch == 0) row_pitch = extent[0];
  if (slice_pitch == 0) slice_pitch = extent[1] * row_pitch;
  return origin[0] + (origin[1] * row_pitch) + (origin[2] * slice_pitch);
}

/// `Describe` fills in a Taken from the arguments that follow the queue.
template <auto Member, class Describe, bool IsLaunch = false, class... Args>
auto enqueue(Handle queue, Args... rest) {
  const Call call;
  std::tuple args{queue, rest...};
  constexpr bool is_map = std::is_same_v<std::tuple_element_t<sizeof...(Args), decltype(args)>, Int*>;
  mirror::Submission submission;
  if (call) state().begin(submission, queue, std::get<sizeof...(Args) - (is_map ? 1 : 0)>(args));
  const auto outcome = call_for_status(next.*Member, args);
  if (!submission.queue) return outcome.first;

  detail::attempt([&] {
    static const std::uint64_t own_label = label_number((next.*Member).name);
    if (outcome.second != ocl::success && !is_out_of_memory(outcome.second)) return;
    std::uint64_t label = own_label;
    if constexpr (IsLaunch) label = state().label_of_kernel(std::get<1>(args));
    // Many runtimes back a buffer only when a command first uses it.
    if (outcome.second != ocl::success) return mirror::Mirror::fail(*submission.queue, label);
    Taken taken{submission.queue->device()};
    if constexpr (is_map) taken.mapped = outcome.first;
    Describe{}(taken, rest...);
    taken.command.label = label;
    state().end(submission, taken.command, taken.has_waited);
  });
  return outcome.first;
}

struct Plain {
  void operator()(Taken& /*taken*/, auto... /*arguments*/) const noexcept {}
};

template <bool IsRead>
struct DescribeRows {
  void operator()(Taken& taken, Handle buffer, Uint blocks, Box origin, Box /*host_origin*/, Box extent,
                  Size row_pitch, Size slice_pitch, Size /*host_row_pitch*/, Size /*host_slice_pitch*/,
                  const void* host, auto... /*events*/) const {
    const Side inside = taken.in(buffer, offset_of_box(origin, extent, row_pitch, slice_pitch));
    const Side outside{detail::address_of(host)};
    taken.copy(IsRead ? outside : inside, IsRead ? inside : outside, volume_of(extent), blocks);
  }
};

template <auto Member, class Describe>
void hook_command(Describe /*describe*/) {
  install(next.*Member, [](Handle queue, auto... rest) { return enqueue<Member, Describe>(queue, rest...); });
}

template <auto... Members>
void hook_plain_commands() {
  (hook_command<Members>(Plain{}), ...);
}

template <auto Member>
void hook_launch() {
  install(next.*Member,
          [](Handle queue, auto... rest) { return enqueue<Member, Plain, true>(queue, rest...); });
}

Int free_svm_later(Handle queue, Uint count, void** pointers, ocl::Callback callback, void* data,
                   Uint wait_count, const Handle* waits, Handle* event) {
  if (const Call call; call && callback == nullptr && pointers != nullptr) {
    callback = reinterpret_cast<ocl::Callback>(free_svm_in_queue);
    data = state().runtime().queue_context.value<Handle>(queue);
    for (void* pointer : std::span{pointers, count}) state().blocks().retire(pointer);
  }
  return enqueue<&Next::svm_free_later, Plain>(queue, count, pointers, callback, data, wait_count, waits,
                                               event);
}

void hook_buffer_copies() {
  hook_command<&Next::read>(
      [](Taken& taken, Handle buffer, Uint blocks, Size offset, Size bytes, void* host, auto...) {
        taken.copy({detail::address_of(host)}, taken.in(buffer, offset), bytes, blocks);
      });
  hook_command<&Next::write>(
      [](Taken& taken, Handle buffer, Uint blocks, Size offset, Size bytes, const void* host, auto...) {
        taken.copy(taken.in(buffer, offset), {detail::address_of(host)}, bytes, blocks);
      });
  hook_command<&Next::copy>(
      [](Taken& taken, Handle from, Handle to, Size from_offset, Size to_offset, Size bytes, auto...) {
        taken.copy(taken.in(to, to_offset), taken.in(from, from_offset), bytes);
      });
  hook_command<&Next::read_rows>(DescribeRows<true>{});
  hook_command<&Next::write_rows>(DescribeRows<false>{});
  hook_command<&Next::copy_rows>([](Taken& taken, Handle from, Handle to, Box, Box origin, Box extent, Size,
                                    Size, Size row_pitch, Size slice_pitch, auto...) {
    taken.copy(taken.in(to, offset_of_box(origin, extent, row_pitch, slice_pitch)), taken.in(from),
               volume_of(extent));
  });
  hook_command<&Next::map>(
      [](Taken& taken, Handle buffer, Uint blocks, Bits flags, Size offset, Size bytes, auto...) {
        taken.map(taken.in(buffer, offset), taken.mapped, bytes, flags, blocks);
      });
  hook_command<&Next::unmap>([](Taken& taken, Handle object, void* pointer, auto...) {
    taken.command = state().unmap(taken.in(object).address, pointer);
  });
}

void hook_image_copies() {
  hook_command<&Next::image_read>(
      [](Taken& taken, Handle image, Uint blocks, Box, Box extent, Size, Size, void* host, auto...) {
        taken.copy({detail::address_of(host)}, taken.in(image), bytes_in_image(image, extent), blocks);
      });
  hook_command<&Next::image_write>(
      [](Taken& taken, Handle image, Uint blocks, Box, Box extent, Size, Size, const void* host, auto...) {
        taken.copy(taken.in(image), {detail::address_of(host)}, bytes_in_image(image, extent), blocks);
      });
  hook_command<&Next::image_copy>([](Taken& taken, Handle from, Handle to, Box, Box, Box extent, auto...) {
    taken.copy(taken.in(to), taken.in(from), bytes_in_image(from, extent));
  });
  hook_command<&Next::image_to_buffer>(
      [](Taken& taken, Handle from, Handle to, Box, Box extent, Size offset, auto...) {
        taken.copy(taken.in(to, offset), taken.in(from), bytes_in_image(from, extent));
      });
  hook_command<&Next::buffer_to_image>(
      [](Taken& taken, Handle from, Handle to, Size offset, Box, Box extent, auto...) {
        taken.copy(taken.in(to), taken.in(from, offset), bytes_in_image(to, extent));
      });
  hook_command<&Next::image_map>(
      [](Taken& taken, Handle image, Uint blocks, Bits flags, Box, Box extent, auto...) {
        taken.map(taken.in(image), taken.mapped, bytes_in_image(image, extent), flags, blocks);
      });
}

void hook_pointer_copies() {
  const auto copy = [](Taken& taken, Uint blocks, void* to, const void* from, Size bytes, auto...) {
    taken.copy(at(to), at(from), bytes, blocks);
  };
  hook_command<&Next::svm_copy>(copy);
  hook_command<&Next::usm_copy>(copy);
  hook_command<&Next::svm_map>([](Taken& taken, Uint blocks, Bits flags, void* pointer, Size bytes, auto...) {
    taken.map(at(pointer), pointer, bytes, flags, blocks);
  });
  hook_command<&Next::svm_unmap>([](Taken& taken, void* pointer, auto...) {
    taken.command = state().unmap(detail::address_of(pointer), pointer);
  });
}

}  // namespace

void hook_commands() {
  hook_launch<&Next::launch>();
  hook_launch<&Next::task>();
  hook_buffer_copies();
  hook_image_copies();
  hook_pointer_copies();
  hook_plain_commands<&Next::native_kernel, &Next::marker, &Next::barrier, &Next::fill, &Next::image_fill,
                      &Next::migrate, &Next::acquire_gl, &Next::release_gl, &Next::svm_fill,
                      &Next::svm_migrate, &Next::usm_fill, &Next::usm_set, &Next::usm_migrate,
                      &Next::usm_advise>();
  install(next.svm_free_later, free_svm_later);
  install(next.old_marker, [](Handle queue, Handle* event) {
    // Without a place for its event, this one must fail.
    return event == nullptr ? next.old_marker(queue, event) : enqueue<&Next::old_marker, Plain>(queue, event);
  });
}

}  // namespace plimsoll::inject::opencl
