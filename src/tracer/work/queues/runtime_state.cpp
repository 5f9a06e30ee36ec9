#include "tracer/work/queues/runtime_state.hpp"

#include <set>
#include <thread>

#include "support/base/error.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer::queues {

RuntimeState::RuntimeState(const Runtime& runtime) noexcept
    : runtime_{runtime},
      devices_{runtime},
      memory_{devices_, [this](const TryAgain& try_again) { wait_for_released(try_again); }} {}

void RuntimeState::create(Event::Object object, Handle handle, Handle maker) {
  if (handle == nullptr) return;
  CountedObject counted{.object = object};
  if (object == Event::Object::stream) {
    counted.queue = trace_queue(handle);
    if (!counted.queue) return;
    counted.device = counted.queue->device().number;
  } else if (object == Event::Object::context) {
    const Device* const device = devices_.of_context(handle);
    if (device == nullptr) return;
    counted.device = device->number;
  } else {
    // What comes of another runtime's context is that runtime's business.
    const auto made_from = find(maker);
    if (!made_from) return;
    counted.device = made_from->device;
    if (object == Event::Object::kernel) counted.number = label_number(runtime_.kernel_name.text(handle));
  }
  add(handle, counted);
}

void RuntimeState::add(Handle handle, const CountedObject& counted) {
  {
    const std::lock_guard lock{mutex_};
    const auto [entry, is_new] = objects_.try_emplace(handle, counted);
    // A runtime may hand out an object again, with one more reference.
    if (!is_new && entry->second.references != 0 && entry->second.object == counted.object) {
      ++entry->second.references;
      return;
    }
    entry->second = counted;
  }
  if (counted.is_barrier) return;
  record_here({.kind = Event::Kind::create,
               .device = counted.device,
               .stream = counted.queue ? counted.queue->count().stream() : 0,
               .address = detail::address_of(handle),
               .label = counted.object == Event::Object::kernel ? counted.number : 0,
               .memory = number_of(counted.object)});
}

void RuntimeState::retain(Handle handle) noexcept {
  const std::lock_guard lock{mutex_};
  const auto found = objects_.find(handle);
  if (found != objects_.end() && found->second.references != 0) ++found->second.references;
}

bool RuntimeState::release(Handle handle) noexcept {
  std::unique_lock lock{mutex_};
  const auto found = objects_.find(handle);
  if (found == objects_.end() || found->second.references == 0) return false;
  if (--found->second.references != 0) return false;
  const CountedObject counted = std::move(found->second);
  objects_.erase(found);
  lock.unlock();

  if (counted.is_barrier) return true;
  if (counted.object == Event::Object::stream) {
    counted.queue->close();
  } else if (counted.queue) {
    counted.queue->release_event(counted.number, handle);
  } else {
    record({.kind = Event::Kind::destroy,
            .device = counted.device,
            .address = detail::address_of(handle),
            .memory = number_of(counted.object)});
  }
  return true;
}

bool RuntimeState::holds(Handle event) {
  const auto counted = find(event);
  return counted && counted->queue && counted->queue->holds(counted->number);
}

void RuntimeState::drop_events_of(Handle context) {
  for (const auto& queue : traced_queues()) {
    if (queue->context() == context) queue->drop_events();
  }
}

void RuntimeState::begin(Submission& submission, Handle queue, Handle*& event) noexcept {
  if (is_heap_calling()) return;
  detail::attempt([&] {
    const auto counted = find(queue);
    auto known = counted && counted->object == Event::Object::stream ? counted->queue : nullptr;
    if (!counted) {
      // It was made out of sight, as by SYCL for a library that calls OpenCL itself. Its end will not be
      // seen.
      known = trace_queue(queue);
      if (!known) return;
      const std::lock_guard lock{mutex_};
      objects_.try_emplace(queue,
                           CountedObject{.object = Event::Object::stream, .references = 0, .queue = known});
    }
    if (!known) return;
    known->admit();
    if (event == nullptr) event = &submission.own_event;
    submission = {.queue = std::move(known), .start_ns = now_ns(), .event = event};
  });
}

void RuntimeState::end(Submission& submission, const Event& command, bool has_waited) {
  const std::uint64_t duration_ns = has_waited ? now_ns() - submission.start_ns : 0;
  Queue& queue = *submission.queue;
  Handle event = *submission.event;
  const bool is_programs = event != nullptr && submission.event != &submission.own_event;
  if (is_programs) runtime_.retain_event(event);
  const std::uint64_t number = queue.add(command, event);
  if (is_programs) {
    add(event, {.object = Event::Object::event,
                .device = queue.device().number,
                .queue = submission.queue,
                .number = number});
  }
  if (has_waited) queue.waited(number, number, duration_ns);
}

void RuntimeState::fail(const Queue& queue, std::uint64_t label) noexcept {
  sample_without_heaps();
  record_here(queue.failure_event(label));
}

std::uint64_t RuntimeState::label_of_kernel(Handle kernel) {
  const auto counted = find(kernel);
  if (counted && counted->object == Event::Object::kernel) return counted->number;
  return label_number(runtime_.kernel_name.text(kernel));
}

RuntimeState::Finish RuntimeState::begin_finish(Handle queue) {
  const auto counted = find(queue);
  if (!counted || !counted->queue) return {};
  return {counted->queue, counted->queue->count().submitted(), now_ns()};
}

void RuntimeState::end_finish(const Finish& finish) {
  if (finish.queue) finish.queue->waited(0, finish.commands, now_ns() - finish.start_ns);
}

void RuntimeState::note_barrier(const Finish& before, Handle event) {
  if (event == nullptr || is_heap_calling()) return;
  add(event, {.object = Event::Object::event,
              .device = before.queue->device().number,
              .queue = before.queue,
              .number = before.queue->is_in_order() ? before.commands : 0,
              .is_barrier = true});
}

void RuntimeState::waited_for(std::span<const Handle> events, std::uint64_t start_ns) {
  std::uint64_t duration_ns = now_ns() - start_ns;
  for (Handle event : events) {
    const auto counted = find(event);
    if (counted && counted->queue)
      counted->queue->waited(counted->number, counted->number, std::exchange(duration_ns, 0));
  }
}

std::optional<RuntimeState::CountedObject> RuntimeState::find(Handle handle) {
  const std::lock_guard lock{mutex_};
  const auto found = objects_.find(handle);
  return found == objects_.end() ? std::nullopt : std::optional{found->second};
}

std::shared_ptr<Queue> RuntimeState::trace_queue(Handle queue) {
  const Device* const device = devices_.find(runtime_.queue_device.value<Handle>(queue));
  if (device == nullptr) return nullptr;
  if (!is_probed_.test_and_set()) add_probe([this] { probe(); });
  auto added = std::make_shared<Queue>(runtime_, queue, *device);
  const std::lock_guard lock{mutex_};
  return queues_.emplace_back(std::move(added));
}

std::vector<std::shared_ptr<Queue>> RuntimeState::traced_queues() {
  const std::lock_guard lock{mutex_};
  std::erase_if(queues_, [this](const auto& queue) { return try_forget(queue); });
  return queues_;
}

bool RuntimeState::try_forget(const std::shared_ptr<Queue>& queue) {
  if (queue->is_closed()) return queue->is_drained();
  const auto entry = objects_.find(queue->handle());
  const bool is_listed = entry != objects_.end() && entry->second.queue == queue;
  if (is_listed && entry->second.references != 0) return false;
  // One that was made out of sight may be gone, and is followed anew if not. Any further owner is a call
  // that uses it, or an event that the program holds.
  if (queue.use_count() > (is_listed ? 2 : 1) || !queue->is_long_idle()) return false;
  if (is_listed) objects_.erase(entry);
  return true;
}

void RuntimeState::wait_for_released(const TryAgain& try_again) {
  constexpr std::uint64_t timeout_ns = 1'000'000'000;
  // Only the commands that are queued now count as progress. Later ones could keep the wait going for ever.
  std::map<std::shared_ptr<Queue>, std::uint64_t> submitted;
  for (const auto& queue : traced_queues()) submitted.emplace(queue, queue->count().submitted());
  std::size_t released = blocks().released_count();
  std::uint64_t commands = UINT64_MAX;
  for (std::uint64_t progress_ns = now_ns(); released != 0 && now_ns() - progress_ns < timeout_ns;) {
    bool is_busy = false;
    for (const auto& queue : traced_queues()) {
      queue->flush_and_poll();
      if (!queue->is_drained()) is_busy = true;
    }
    const std::uint64_t commands_before = std::exchange(commands, 0);
    for (const auto& [queue, last] : submitted) commands += detail::excess(last, queue->count().finished());
    // A runtime may destroy a buffer a moment after its last command has finished.
    std::this_thread::sleep_for(std::chrono::microseconds{is_busy ? 100 : 2000});
    if (try_again()) return;
    const std::size_t released_before = std::exchange(released, blocks().released_count());
    if (released < released_before || commands < commands_before) {
      progress_ns = now_ns();
    } else if (!is_busy) {
      return;
    }
  }
}

void RuntimeState::probe() {
  std::set<const Device*> sampled;
  for (const auto& queue : traced_queues()) {
    queue->poll(Queue::Effort::many);
    if (!queue->is_closed() && sampled.insert(&queue->device()).second) queue->sample_device();
  }
}

}  // namespace plimsoll::tracer::queues
