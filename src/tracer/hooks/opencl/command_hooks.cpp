// All that goes into a queue.

#include "support/base/error.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::tracer::opencl {
namespace {

/// An origin or an extent in three dimensions.
using Box = const std::size_t*;

/// A command that the runtime has accepted, so its arguments are valid. Without a label it has its function's
/// name.
struct Accepted {
  const queues::Device& device;
  /// What a map returned.
  void* mapped = nullptr;
  Event command{.kind = Event::Kind::submit};
  bool has_waited = false;

  [[nodiscard]] CopyEnd in(Handle buffer, std::size_t offset = 0) const {
    return state().memory().end_in(buffer, offset, device);
  }
  void copy(const CopyEnd& to, const CopyEnd& from, std::size_t bytes,
            cl_uint is_blocking = CL_NON_BLOCKING) {
    command = copy_event(to, from, bytes);
    has_waited = is_blocking != CL_NON_BLOCKING;
  }
  void map(const CopyEnd& end, const void* pointer, std::size_t bytes, cl_bitfield flags,
           cl_uint is_blocking) {
    command = state().memory().map(end, pointer, bytes, (flags & CL_MAP_WRITE_INVALIDATE_REGION) == 0,
                                   flags != CL_MAP_READ);
    has_waited = is_blocking != CL_NON_BLOCKING;
  }
};

CopyEnd at(const void* pointer) { return state().memory().end_at(pointer); }
std::size_t volume_of(const std::size_t* extent) { return extent[0] * extent[1] * extent[2]; }
std::size_t bytes_in_image(Handle image, const std::size_t* extent) {
  return volume_of(extent) * state().runtime().image_element_bytes.value<std::size_t>(image);
}
std::size_t offset_of_box(const std::size_t* origin, const std::size_t* extent, std::size_t row_pitch,
                          std::size_t slice_pitch) {
  if (row_pitch == 0) row_pitch = extent[0];
  if (slice_pitch == 0) slice_pitch = extent[1] * row_pitch;
  return origin[0] + (origin[1] * row_pitch) + (origin[2] * slice_pitch);
}

/// `Describe` fills in an Accepted from the arguments that follow the queue.
template <auto Member, class Describe, bool IsLaunch = false, class... Args>
auto enqueue(cl_command_queue queue, Args... rest) {
  const Call call;
  std::tuple args{queue, rest...};
  constexpr bool is_map = std::is_same_v<std::tuple_element_t<sizeof...(Args), decltype(args)>, cl_int*>;
  queues::Submission submission;
  if (call) {
    cl_event*& event = std::get<sizeof...(Args) - (is_map ? 1 : 0)>(args);
    auto* untyped = reinterpret_cast<Handle*>(event);
    state().begin(submission, queue, untyped);
    event = reinterpret_cast<cl_event*>(untyped);
  }
  const auto outcome = call_for_status(next.*Member, args);
  if (!submission.queue) return outcome.first;

  detail::attempt([&] {
    static const std::uint64_t own_label = label_number((next.*Member).name);
    if (outcome.second != CL_SUCCESS && !is_out_of_memory(outcome.second)) return;
    std::uint64_t label = own_label;
    if constexpr (IsLaunch) label = state().label_of_kernel(std::get<1>(args));
    // Many runtimes back a buffer only when a command first uses it.
    if (outcome.second != CL_SUCCESS) return queues::RuntimeState::fail(*submission.queue, label);
    Accepted accepted{submission.queue->device()};
    if constexpr (is_map) accepted.mapped = outcome.first;
    Describe{}(accepted, rest...);
    accepted.command.label = label;
    state().end(submission, accepted.command, accepted.has_waited);
  });
  return outcome.first;
}

struct Plain {
  void operator()(Accepted& /*accepted*/, auto... /*arguments*/) const noexcept {}
};

template <bool IsRead>
struct DescribeRows {
  void operator()(Accepted& accepted, Handle buffer, cl_uint blocks, Box origin, Box /*host_origin*/,
                  Box extent, std::size_t row_pitch, std::size_t slice_pitch, std::size_t /*host_row_pitch*/,
                  std::size_t /*host_slice_pitch*/, const void* host, auto... /*events*/) const {
    const CopyEnd inside = accepted.in(buffer, offset_of_box(origin, extent, row_pitch, slice_pitch));
    const CopyEnd outside{detail::address_of(host)};
    accepted.copy(IsRead ? outside : inside, IsRead ? inside : outside, volume_of(extent), blocks);
  }
};

template <auto Member, class Describe>
void hook_command(Describe /*describe*/) {
  install(next.*Member,
          [](cl_command_queue queue, auto... rest) { return enqueue<Member, Describe>(queue, rest...); });
}

template <auto... Members>
void hook_plain_commands() {
  (hook_command<Members>(Plain{}), ...);
}

template <auto Member>
void hook_launch() {
  install(next.*Member,
          [](cl_command_queue queue, auto... rest) { return enqueue<Member, Plain, true>(queue, rest...); });
}

cl_int free_svm_later(cl_command_queue queue, cl_uint count, void** pointers,
                      void (*callback)(cl_command_queue, cl_uint, void**, void*), void* data,
                      cl_uint wait_count, const cl_event* waits, cl_event* event) {
  if (const Call call; call && callback == nullptr && pointers != nullptr) {
    callback = free_svm_in_queue;
    data = state().runtime().queue_context.value<Handle>(queue);
    for (void* pointer : std::span{pointers, count}) state().blocks().mark_released(pointer_name(pointer));
  }
  return enqueue<&NextLayer::clEnqueueSVMFree, Plain>(queue, count, pointers, callback, data, wait_count,
                                                      waits, event);
}

void hook_buffer_copies() {
  hook_command<&NextLayer::clEnqueueReadBuffer>(
      [](Accepted& accepted, Handle buffer, cl_uint blocks, std::size_t offset, std::size_t bytes, void* host,
         auto...) { accepted.copy({detail::address_of(host)}, accepted.in(buffer, offset), bytes, blocks); });
  hook_command<&NextLayer::clEnqueueWriteBuffer>(
      [](Accepted& accepted, Handle buffer, cl_uint blocks, std::size_t offset, std::size_t bytes,
         const void* host,
         auto...) { accepted.copy(accepted.in(buffer, offset), {detail::address_of(host)}, bytes, blocks); });
  hook_command<&NextLayer::clEnqueueCopyBuffer>(
      [](Accepted& accepted, Handle from, Handle to, std::size_t from_offset, std::size_t to_offset,
         std::size_t bytes,
         auto...) { accepted.copy(accepted.in(to, to_offset), accepted.in(from, from_offset), bytes); });
  hook_command<&NextLayer::clEnqueueReadBufferRect>(DescribeRows<true>{});
  hook_command<&NextLayer::clEnqueueWriteBufferRect>(DescribeRows<false>{});
  hook_command<&NextLayer::clEnqueueCopyBufferRect>(
      [](Accepted& accepted, Handle from, Handle to, Box, Box origin, Box extent, std::size_t, std::size_t,
         std::size_t row_pitch, std::size_t slice_pitch, auto...) {
        accepted.copy(accepted.in(to, offset_of_box(origin, extent, row_pitch, slice_pitch)),
                      accepted.in(from), volume_of(extent));
      });
  hook_command<&NextLayer::clEnqueueMapBuffer>(
      [](Accepted& accepted, Handle buffer, cl_uint blocks, cl_bitfield flags, std::size_t offset,
         std::size_t bytes,
         auto...) { accepted.map(accepted.in(buffer, offset), accepted.mapped, bytes, flags, blocks); });
  hook_command<&NextLayer::clEnqueueUnmapMemObject>(
      [](Accepted& accepted, Handle object, void* pointer, auto...) {
        accepted.command = state().memory().unmap(accepted.in(object).address, pointer);
      });
}

void hook_image_copies() {
  hook_command<&NextLayer::clEnqueueReadImage>([](Accepted& accepted, Handle image, cl_uint blocks, Box,
                                                  Box extent, std::size_t, std::size_t, void* host, auto...) {
    accepted.copy({detail::address_of(host)}, accepted.in(image), bytes_in_image(image, extent), blocks);
  });
  hook_command<&NextLayer::clEnqueueWriteImage>([](Accepted& accepted, Handle image, cl_uint blocks, Box,
                                                   Box extent, std::size_t, std::size_t, const void* host,
                                                   auto...) {
    accepted.copy(accepted.in(image), {detail::address_of(host)}, bytes_in_image(image, extent), blocks);
  });
  hook_command<&NextLayer::clEnqueueCopyImage>(
      [](Accepted& accepted, Handle from, Handle to, Box, Box, Box extent, auto...) {
        accepted.copy(accepted.in(to), accepted.in(from), bytes_in_image(from, extent));
      });
  hook_command<&NextLayer::clEnqueueCopyImageToBuffer>(
      [](Accepted& accepted, Handle from, Handle to, Box, Box extent, std::size_t offset, auto...) {
        accepted.copy(accepted.in(to, offset), accepted.in(from), bytes_in_image(from, extent));
      });
  hook_command<&NextLayer::clEnqueueCopyBufferToImage>(
      [](Accepted& accepted, Handle from, Handle to, std::size_t offset, Box, Box extent, auto...) {
        accepted.copy(accepted.in(to), accepted.in(from, offset), bytes_in_image(to, extent));
      });
  hook_command<&NextLayer::clEnqueueMapImage>(
      [](Accepted& accepted, Handle image, cl_uint blocks, cl_bitfield flags, Box, Box extent, auto...) {
        accepted.map(accepted.in(image), accepted.mapped, bytes_in_image(image, extent), flags, blocks);
      });
}

void hook_pointer_copies() {
  const auto copy = [](Accepted& accepted, cl_uint blocks, void* to, const void* from, std::size_t bytes,
                       auto...) { accepted.copy(at(to), at(from), bytes, blocks); };
  hook_command<&NextLayer::clEnqueueSVMMemcpy>(copy);
  hook_command<&NextLayer::clEnqueueMemcpyINTEL>(copy);
  hook_command<&NextLayer::clEnqueueSVMMap>(
      [](Accepted& accepted, cl_uint blocks, cl_bitfield flags, void* pointer, std::size_t bytes, auto...) {
        accepted.map(at(pointer), pointer, bytes, flags, blocks);
      });
  hook_command<&NextLayer::clEnqueueSVMUnmap>([](Accepted& accepted, void* pointer, auto...) {
    accepted.command = state().memory().unmap(detail::address_of(pointer), pointer);
  });
}

}  // namespace

void hook_commands() {
  hook_launch<&NextLayer::clEnqueueNDRangeKernel>();
  hook_launch<&NextLayer::clEnqueueTask>();
  hook_buffer_copies();
  hook_image_copies();
  hook_pointer_copies();
  hook_plain_commands<&NextLayer::clEnqueueNativeKernel, &NextLayer::clEnqueueMarkerWithWaitList,
                      &NextLayer::clEnqueueBarrierWithWaitList, &NextLayer::clEnqueueFillBuffer,
                      &NextLayer::clEnqueueFillImage, &NextLayer::clEnqueueMigrateMemObjects,
                      &NextLayer::clEnqueueAcquireGLObjects, &NextLayer::clEnqueueReleaseGLObjects,
                      &NextLayer::clEnqueueSVMMemFill, &NextLayer::clEnqueueSVMMigrateMem,
                      &NextLayer::clEnqueueMemFillINTEL, &NextLayer::clEnqueueMemsetINTEL,
                      &NextLayer::clEnqueueMigrateMemINTEL, &NextLayer::clEnqueueMemAdviseINTEL>();
  install(next.clEnqueueSVMFree, free_svm_later);
  install(next.clEnqueueMarker, [](cl_command_queue queue, cl_event* event) {
    // Without a place for its event, this one must fail.
    return event == nullptr ? next.clEnqueueMarker(queue, event)
                            : enqueue<&NextLayer::clEnqueueMarker, Plain>(queue, event);
  });
}

}  // namespace plimsoll::tracer::opencl
