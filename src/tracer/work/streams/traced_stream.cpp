#include "tracer/work/streams/traced_stream.hpp"

#include <algorithm>

namespace plimsoll::tracer {
namespace {

/// Beyond this many, the newest marker is moved forward.
constexpr std::size_t most_markers = 256;

}  // namespace

void TracedStream::admit() {
  throttle_.admit(work, [&] {
    // The holder may be blocked in the driver, behind work that waits for this thread.
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) return true;
    const HiddenCalls hidden{api_};
    read_markers();
    if (pending_.empty()) place_marker();
    return !pending_.empty();
  });
}

std::uint64_t TracedStream::count(Event command) {
  const std::uint64_t number = work.submit(std::move(command));
  if (number >= std::max(marked_.load(std::memory_order_relaxed), work.finished()) + stride_) mark();
  return number;
}

void TracedStream::mark() {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock) return;
  const HiddenCalls hidden{api_};
  read_markers();
  place_marker();
}

void TracedStream::poll() {
  if (work.finished() >= marked_.load(std::memory_order_relaxed)) return;
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || pending_.empty()) return;
  const HiddenCalls hidden{api_};
  read_markers();
}

void TracedStream::drop_markers() {
  const std::lock_guard lock{mutex_};
  if (pending_.empty() && spare_.empty()) return;
  const HiddenCalls hidden{api_};
  pending_.clear();
  spare_.clear();
}

void TracedStream::place_marker() {
  const std::uint64_t commands = work.submitted();
  if (commands == work.finished()) return;
  marked_.store(commands, std::memory_order_relaxed);
  if (pending_.size() == most_markers) {
    if (api_.event_record(pending_.back().event.get(), handle_) == cu::success) {
      pending_.back().commands = commands;
    }
    return;
  }
  if (spare_.empty()) {
    cu::Handle event = nullptr;
    if (api_.current_context() != context_) return;
    if (api_.create_marker(&event) != cu::success) return;
    spare_.push_back({{event, {&api_}}});
  }
  if (api_.event_record(spare_.back().event.get(), handle_) != cu::success) return;
  pending_.push_back({std::move(spare_.back().event), commands});
  spare_.pop_back();
}

void TracedStream::read_markers() {
  std::uint64_t finished = work.finished();
  while (!pending_.empty()) {
    Marker& oldest = pending_.front();
    const Status status = oldest.commands <= finished ? cu::success : api_.query_marker(oldest.event.get());
    if (status == cu::not_ready) break;
    // After any other error the context runs nothing more, and the program learns so from its own calls.
    if (status == cu::success) finished = std::max(finished, oldest.commands);
    spare_.push_back(std::move(oldest));
    pending_.pop_front();
  }
  work.finish(finished);
}

}  // namespace plimsoll::tracer
