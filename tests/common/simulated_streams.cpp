// SimulatedGpu's streams, and its checks of accesses against their order.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <ranges>

#include "common/simulated_gpu.hpp"

namespace plimsoll::test {
namespace {

bool overlap(Range a, Range b) { return a.address < b.end() && b.address < a.end(); }

bool overlap(const std::vector<SimulatedGpu::Access>& these, const std::vector<SimulatedGpu::Access>& those) {
  return std::ranges::any_of(these, [&](const auto& a) {
    return std::ranges::any_of(
        those, [&](const auto& b) { return (a.writes || b.writes) && overlap(a.range, b.range); });
  });
}

}  // namespace

struct SimulatedGpu::Command {
  std::function<void()> work{};
  std::shared_ptr<Stream> awaited{};
  std::uint64_t awaited_position = 0;
  std::vector<Access> addresses{};
  std::vector<Access> physical{};
};

struct SimulatedGpu::Stream : std::enable_shared_from_this<Stream> {
  std::uint64_t id = 0;
  std::uint64_t done = 0;
  bool is_running = false;
  std::deque<Command> commands;
  /// How far other streams will have got before this one's next new command runs.
  std::map<std::shared_ptr<Stream>, std::uint64_t> after;

  [[nodiscard]] std::uint64_t end() const { return done + commands.size(); }
};

std::shared_ptr<SimulatedGpu::Stream> SimulatedGpu::create_stream() {
  static std::atomic<std::uint64_t> last_id{0};
  auto stream = std::make_shared<Stream>();
  stream->id = ++last_id;
  return stream;
}

std::uint64_t SimulatedGpu::id_of(const Stream& stream) { return stream.id; }

void SimulatedGpu::enqueue(Stream& stream, std::function<void()> work, const std::vector<Access>& accesses) {
  const Lock lock{mutex_};
  Command command{.work = std::move(work)};
  for (const Access& access : accesses) {
    if (!is_reserved(access.range.address)) continue;
    const std::vector<Range> pieces = physical(access.range);
    if (pieces.empty()) {
      violate("an access to memory that is not mapped");
      return;
    }
    command.addresses.push_back(access);
    for (const Range piece : pieces) command.physical.push_back({piece, access.writes});
  }
  if (!command.physical.empty()) check_against_queued(stream, command);
  stream.commands.push_back(std::move(command));
  busy_streams_[stream.id] = stream.shared_from_this();
}

void SimulatedGpu::check_against_queued(const Stream& stream, const Command& command) {
  for (const auto& [id, other] : busy_streams_) {
    if (other.get() == &stream) continue;
    const auto known = stream.after.find(other);
    const std::uint64_t ordered = std::max(other->done, known == stream.after.end() ? 0 : known->second);
    for (std::uint64_t position = ordered; position < other->end(); ++position) {
      if (overlap(command.physical, other->commands[position - other->done].physical)) {
        violate("an access races with one that is queued on another stream");
      }
    }
  }
}

void SimulatedGpu::unmap(Range range) {
  const Lock lock{mutex_};
  for (const auto& [id, stream] : busy_streams_) {
    for (Command& command : stream->commands) {
      if (!overlap(command.addresses, {{range, true}})) continue;
      violate("unmapped memory under queued work");
      command.work = nullptr;
    }
  }
  for (Address address = range.address; address != range.end();) {
    const auto mapping = mappings_.extract(address);
    if (!mapping) {
      violate("unmapped a range that is not whole mappings");
      return;
    }
    address += mapping.mapped().page.bytes;
    free_if_unused(mapping.mapped().page);
  }
  static_cast<void>(mmap(detail::pointer_to(range.address), range.bytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0));
}

SimulatedGpu::Point SimulatedGpu::end_of(const std::shared_ptr<Stream>& stream) {
  const Lock lock{mutex_};
  std::erase_if(stream->after, [](const auto& entry) { return entry.first->done >= entry.second; });
  return {stream, stream->end(), stream->after};
}

SimulatedGpu::Point SimulatedGpu::end_of_all() {
  const Lock lock{mutex_};
  const auto follower = create_stream();
  for (const auto& [id, stream] : std::map{busy_streams_}) order_after(*follower, end_of(stream));
  return end_of(follower);
}

void SimulatedGpu::order_after(Stream& stream, const Point& point) {
  const Lock lock{mutex_};
  if (has_reached(point) || point.stream.get() == &stream) return;
  stream.commands.push_back({.awaited = point.stream, .awaited_position = point.position});
  busy_streams_[stream.id] = stream.shared_from_this();
  const auto note = [&](const std::shared_ptr<Stream>& other, std::uint64_t position) {
    if (other.get() != &stream) stream.after[other] = std::max(stream.after[other], position);
  };
  note(point.stream, point.position);
  for (const auto& [other, position] : point.after) note(other, position);
}

bool SimulatedGpu::has_reached(const Point& point) {
  const Lock lock{mutex_};
  return !point.stream || point.stream->done >= point.position;
}

void SimulatedGpu::run_next(Stream& stream, Lock& lock) {
  stream.is_running = true;
  if (const auto awaited = stream.commands.front().awaited) {
    run_to(*awaited, stream.commands.front().awaited_position, lock);
  }
  if (auto work = std::move(stream.commands.front().work)) {
    // A host task may block or call back. Accesses stay locked, which orders them for ThreadSanitizer.
    const bool is_task = stream.commands.front().addresses.empty();
    if (is_task) lock.unlock();
    work();
    work = nullptr;
    if (is_task) lock.lock();
  }
  stream.commands.pop_front();
  ++stream.done;
  stream.is_running = false;
  if (stream.commands.empty()) {
    stream.after.clear();
    busy_streams_.erase(stream.id);
  }
  progressed_.notify_all();
}

void SimulatedGpu::run_to(Stream& stream, std::uint64_t position, Lock& lock) {
  while (stream.done < position) {
    if (stream.is_running) {
      progressed_.wait(lock);
    } else {
      run_next(stream, lock);
    }
  }
}

void SimulatedGpu::run_to(const Point& point) {
  Lock lock{mutex_};
  if (point.stream) run_to(*point.stream, point.position, lock);
}

void SimulatedGpu::advance(std::size_t choice, std::size_t count) {
  Lock lock{mutex_};
  if (busy_streams_.empty()) return;
  const auto stream =
      std::next(busy_streams_.begin(), static_cast<long>(choice % busy_streams_.size()))->second;
  run_to(*stream, std::min(stream->end(), stream->done + count), lock);
}

void SimulatedGpu::run_all() {
  Lock lock{mutex_};
  // The newest first, which is the order that a missing wait likes least.
  const auto streams = busy_streams_;
  for (const auto& [id, stream] : streams | std::views::reverse) run_to(*stream, stream->end(), lock);
}

}  // namespace plimsoll::test
