// All that goes into a queue. These functions gain and lose parameters between releases of one version, so
// their arguments are found by the names that the runtime prints for them.

#include <algorithm>
#include <atomic>

#include "tracer/hooks/sycl/subscriber.hpp"

namespace plimsoll::tracer::ur {
namespace {

/// From oneAPI 2026 the back end may record a queue's commands into a graph, and then those of each queue
/// that waits for it. They do not run, and an event of the tracer's would stay in the graph. So no command is
/// followed meanwhile.
constinit std::atomic<int> open_captures{0};

/// The names of a function's parameters, in order, from text such as ".hQueue = 0x1, .region = (...){.width =
/// 2}".
std::vector<std::string> parameter_names(const Notification& call) {
  if (functions.print_parameters == nullptr) return {};
  Size bytes = 0;
  functions.print_parameters(call.function, static_cast<const void*>(call.arguments), nullptr, 0, &bytes);
  std::string text(bytes, '\0');
  if (functions.print_parameters(call.function, static_cast<const void*>(call.arguments), text.data(), bytes,
                                 nullptr) != success)
    return {};

  std::vector<std::string> names;
  int depth = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (letter == '(' || letter == '{') ++depth;
    if (letter == ')' || letter == '}') --depth;
    if (letter != '.' || depth != 0 || (index != 0 && text[index - 1] != ' ')) continue;
    names.push_back(text.substr(index + 1, text.find(' ', index) - index - 1));
  }
  return names;
}

/// An argument that a function may have.
template <class Value>
class Argument {
 public:
  Argument(const std::vector<std::string>& names, std::initializer_list<std::string_view> spellings) {
    const auto found = std::ranges::find_first_of(names, spellings);
    if (found != names.end()) index_ = static_cast<std::size_t>(found - names.begin());
  }

  explicit operator bool() const noexcept { return index_ != absent; }
  [[nodiscard]] Value& in(const Invocation& call) const noexcept { return call.at<Value>(index_); }
  Value operator()(const Invocation& call) const noexcept { return *this ? in(call) : Value{}; }

 private:
  static constexpr std::size_t absent = SIZE_MAX;
  std::size_t index_ = absent;
};

class CommandHandlers {
 public:
  CommandHandlers(std::string_view function, std::vector<std::string> names)
      : names_{std::move(names)}, function_{function}, label_{label_number(function)} {}

  [[nodiscard]] bool is_understood() const noexcept { return queue_ && event_; }

  void begin(Invocation& call) const {
    // The address may be issued again before this call has ended.
    if (function_ == "urEnqueueUSMFreeExp") call.charge = state().memory().remove(pointer_name(freed_(call)));
    if (open_captures != 0) return;
    if (is_barrier_on_level_zero(call)) {
      call.finish = state().begin_finish(queue_(call));
    } else {
      state().begin(call.submission, queue_(call), event_.in(call));
    }
  }

  void end(Invocation& call) const {
    if (call.finish.queue && call.has_succeeded() && event_(call) != nullptr)
      state().note_barrier(call.finish, *event_(call));
    if (!call.submission.queue) return;
    const std::uint64_t label = kernel_ ? state().label_of_kernel(kernel_(call)) : label_;
    if (!call.has_succeeded()) {
      if (is_out_of_memory(*call.result)) queues::RuntimeState::fail(*call.submission.queue, label);
      return;
    }
    const queues::Device& device = call.submission.queue->device();
    if (allocated_) record_pooled_block(call, device);
    Event command = describe(call, device);
    command.label = label;
    state().end(call.submission, command, is_blocking_(call));
  }

 private:
  /// The tracer must take no reference to such an event. DPC++'s first adapter for Level Zero drops two for
  /// each release of one that has completed, and then reuses it while the program still has it.
  [[nodiscard]] bool is_barrier_on_level_zero(const Invocation& call) const {
    return function_.starts_with("urEnqueueEventsWait") &&
           backend_of(state().runtime().queue_device.value<Handle>(queue_(call))) == backend_level_zero;
  }

  /// It cannot be refused as other blocks are: its size is a constant that a subscriber may not change.
  void record_pooled_block(const Invocation& call, const queues::Device& device) const {
    TracedBlock block{.device = device, .bytes = bytes_(call), .source = Event::Source::pooled};
    if (function_ == "urEnqueueUSMHostAllocExp") block.kind = MemoryKind::pinned;
    if (function_ == "urEnqueueUSMSharedAllocExp") block.kind = MemoryKind::managed;
    if (!reserve_what_is_left(block)) note_outside_budget("SYCL's async_malloc, which cannot be refused");
    state().memory().finish(block, queues::outcome_of(block, *allocated_(call)), {});
  }

  [[nodiscard]] Event describe(const Invocation& call, const queues::Device& device) const {
    queues::RuntimeMemory& memory = state().memory();
    const auto inside = [&](const Argument<Handle>& object, const Argument<Size>& offset) {
      return memory.end_in(object(call), offset(call), device);
    };
    const auto at = [&](const Argument<void*>& pointer) { return memory.end_at(pointer(call)); };
    if (mapped_) {
      const Uint flags = map_flags_(call);
      return memory.map(inside(object_, offset_), *mapped_(call), bytes_(call), (flags & map_overwrite) == 0,
                        flags != map_read);
    }
    if (unmapped_) return memory.unmap(inside(object_, offset_).address, unmapped_(call));
    if (to_object_ && from_object_) {
      return copy_event(inside(to_object_, to_offset_), inside(from_object_, from_offset_),
                        copied_bytes(call));
    }
    if (!to_ && !from_) return {.kind = Event::Kind::submit};
    // The side that has no pointer is a buffer, an image, or a program's variable or pipe.
    const CopyEnd other = inside(object_, offset_);
    return copy_event(to_ ? at(to_) : other, from_ ? at(from_) : other, copied_bytes(call));
  }

  [[nodiscard]] Size copied_bytes(const Invocation& call) const {
    if (bytes_) return bytes_(call);
    if (!extent_) return width_(call) * height_(call);
    const Extent extent = extent_(call);
    const Size unit_bytes = image_ ? state().runtime().image_element_bytes.value<Size>(image_(call)) : 1;
    return extent.width * extent.height * extent.depth * unit_bytes;
  }

  std::vector<std::string> names_;
  std::string function_;
  std::uint64_t label_;
  Argument<Handle> queue_{names_, {"hQueue"}};
  Argument<Handle*> event_{names_, {"phEvent"}};
  Argument<bool> is_blocking_{names_, {"blocking", "blockingRead", "blockingWrite", "blockingMap"}};
  Argument<Handle> kernel_{names_, {"hKernel"}};
  Argument<Size> bytes_{names_, {"size", "count"}};
  Argument<Size> width_{names_, {"width"}};
  Argument<Size> height_{names_, {"height"}};
  Argument<Extent> extent_{names_, {"region"}};
  Argument<void*> to_{names_, {"pDst"}};
  Argument<void*> from_{names_, {"pSrc"}};
  Argument<Handle> object_{names_, {"hBuffer", "hImage", "hMem", "hProgram"}};
  Argument<Handle> image_{names_, {"hImage", "hImageSrc"}};
  Argument<Size> offset_{names_, {"offset"}};
  Argument<Handle> to_object_{names_, {"hBufferDst", "hImageDst"}};
  Argument<Handle> from_object_{names_, {"hBufferSrc", "hImageSrc"}};
  Argument<Size> to_offset_{names_, {"dstOffset"}};
  Argument<Size> from_offset_{names_, {"srcOffset"}};
  Argument<Uint> map_flags_{names_, {"mapFlags"}};
  Argument<void**> mapped_{names_, {"ppRetMap"}};
  Argument<void*> unmapped_{names_, {"pMappedPtr"}};
  Argument<void**> allocated_{names_, {"ppMem"}};
  Argument<void*> freed_{names_, {"pMem"}};
};

}  // namespace

std::optional<Handlers> handlers_for_command(const Notification& call) {
  const std::string_view name = call.name;
  if (name == "urQueueBeginGraphCaptureExp" || name == "urQueueBeginCaptureIntoGraphExp")
    return Handlers{.end = [](Invocation& open) { open_captures += open.has_succeeded() ? 1 : 0; }};
  if (name == "urQueueEndGraphCaptureExp")
    return Handlers{.end = [](Invocation& open) { open_captures -= open.has_succeeded() ? 1 : 0; }};
  if (!name.starts_with("urEnqueue")) return std::nullopt;
  const auto handlers = std::make_shared<const CommandHandlers>(call.name, parameter_names(call));
  if (!handlers->is_understood()) {
    notify_once(Event::Notice::blind,
                std::string{"the tracer does not understand SYCL's calls of "} + call.name,
                run_settings().max_in_flight != 0);
    return std::nullopt;
  }
  return Handlers{[handlers](Invocation& open) { handlers->begin(open); },
                  [handlers](Invocation& open) { handlers->end(open); }};
}

}  // namespace plimsoll::tracer::ur
