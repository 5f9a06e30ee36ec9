// This file starts and ends a buffer. buffer_views.cpp and buffer_moves.cpp have the rest of BufferCore.

#include "library/buffer/buffer_core.hpp"

#include "library/buffer/spill_queue.hpp"
#include "library/device/block_lookup.hpp"
#include "library/device/registry.hpp"
#include "library/device/user_task.hpp"
#include "library/diagnostics/misuse.hpp"
#include "library/driver/host_task_queue.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"

namespace plimsoll::detail {
namespace {

/// Drops `owner` once `work` has finished, without waiting for it.
void drop_after(Uses work, std::shared_ptr<void> owner) {
  if (!has_exit_left_work()) work.drop_finished();
  if (work.empty()) return;
  const std::uint64_t stream_id = work.any_stream();
  // If the wait cannot be done, the memory is better lost than freed early.
  auto* kept = new std::pair{std::move(work), std::move(owner)};
  // Each stream has a thread, so that one which is held keeps no other's memory.
  run_for_stream(nullptr, stream_id, [kept] {
    // A stream cannot be fenced until its capture has ended.
    for (int tries_left = 1000; tries_left != 0 && !has_exit_left_work(); --tries_left) {
      if (attempt([&] { kept->first.wait(); }) && !has_exit_left_work()) {
        delete kept;
        return;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    // The list keeps the memory reachable, so that a leak checker does not report it.
    const std::lock_guard lock{process_mutex()};
    static auto* const never_freed = new std::vector<const void*>;
    attempt([&] { never_freed->push_back(kept); });
  });
}

/// The versions of buffers start far apart, so that each can count its own writes.
std::uint64_t first_version() noexcept {
  static std::atomic<std::uint64_t> buffer_count{0};
  return ++buffer_count << 32U;
}

}  // namespace

BufferCore::BufferCore(RawBuffer::Shape shape, const BufferOptions& options)
    : shape_{shape},
      label_{intern_label(options.label)},
      is_strict_{options.strict ? *options.strict : settings::strict().value_or(false)},
      version_{first_version()} {
  if (shape.element_bytes == 0 || shape.count > largest_block_bytes / shape.element_bytes) {
    fail(ErrorCode::invalid_argument, "a buffer cannot hold {} elements of {} bytes", shape.count,
         shape.element_bytes);
  }
}

std::shared_ptr<BufferCore> BufferCore::create(RawBuffer::Shape shape, const BufferOptions& options) {
  // The program's handles have a count of their own. A thread that is choosing what to spill may hold the
  // object a little longer, and must not delay a write-back.
  auto* kept = new std::shared_ptr<BufferCore>{new BufferCore{shape, options}};
  return {kept->get(), [kept](BufferCore* core) {
            if (core->origin_.is_inherited()) return;
            run_outside_tasks([kept] {
              (*kept)->finish();
              delete kept;
            });
          }};
}

BufferCore::Lock BufferCore::lock() {
  if (origin_.is_inherited())
    fail(ErrorCode::forked, "the buffer was made before fork, and the child cannot use it");
  return Lock{mutex_};
}

std::string BufferCore::name() const {
  return label_ != 0 ? fmt::format("the buffer {}", in_quotes(label_text(label_))) : "the buffer";
}

void BufferCore::start_on_host(Address address, HostData how, std::shared_ptr<void> owner) {
  if (address == 0 && bytes() != 0) fail(ErrorCode::invalid_argument, "the data of {} is null", name());
  Replica& replica = how == HostData::borrowed ? replicas_.emplace_back() : replicas_.front();
  replica.address = address;
  replica.valid.add({0, bytes()});
  host_data_ = how;
  owner_ = std::move(owner);
}

void BufferCore::start_uninitialized(const DeviceStream& stream, const Site& site) {
  if (bytes() == 0) return;
  Lock held = lock();
  Replica& replica = replica_for(&stream, Intent::write, {});
  // It allocates on the caller's stream, where the memory of a buffer that has just gone can serve at once.
  replica.device ? give_device_memory(replica, stream, stream, site, held) : give_host_memory();
  note_change();
}

void BufferCore::start_on_device(const DeviceStream& stream, Address address, std::function<void()> release) {
  DeviceCore& device = stream.device;
  if (address == 0 && bytes() != 0) fail(ErrorCode::invalid_argument, "the data of {} is null", name());
  if (address != 0 && !release) {
    const auto block = find_block(device, address);
    if (!block || block->range.address != address || block->range.bytes < bytes()) {
      fail(ErrorCode::invalid_argument,
           "{:#x} does not start a block of {} bytes on {}: adopt other memory as foreign", address, bytes(),
           device.driver().info().name);
    }
  }
  const Lock held = lock();
  Replica& replica = replica_on(device);
  replica.uses.add(WorkEnd::of(stream), whole(), Intent::write);
  replica.valid.add({0, bytes()});
  replica.address = address;
  if (release) {
    owner_ = {nullptr, [run = std::move(release)](void* /*nothing*/) { run(); }};
  } else if (address != 0) {
    replica.allocator = device.shared_from_this();
  }
}

void BufferCore::start_in(std::shared_ptr<SharedMemory> memory) {
  replicas_.front().address = memory->host_pages();
  if (memory->has_own_pages()) replica_on(*memory->device()).address = memory->range().address;
  shared_ = std::move(memory);
}

void BufferCore::settle() {
  Lock held = lock();
  if (views_.size() != 0) {
    fail(ErrorCode::view_conflict, "{} cannot give up its data: the view from {} is open", name(),
         describe_site(views_.other_than(0).site));
  }
  note_change();
  Replica& host = replicas_.front();
  MoveStreams move_streams{nullptr};
  if (bytes() != 0) give_host_memory();
  update(host, stale_in(host, {0, bytes()}), move_streams, nullptr);
  const Uses work = host.uses;
  // What is on the devices is then clean, so a spill cannot write to the host any more.
  held.unlock();
  work.wait();
}

void BufferCore::finish() noexcept {
  try {
    if (host_data_ == HostData::borrowed_with_write_back) settle();
  } catch (const std::exception& error) {
    report_misuse(
        {ErrorCode::driver_failure, fmt::format("{} could not be written back: {}", name(), error.what())});
  }
  Uses on_owners_memory;
  Lock held{mutex_};
  is_pinned_ = true;
  for (Replica& replica : replicas_) {
    if (replica.spill_queue != nullptr) replica.spill_queue->remove(replica);
    attempt([&] {
      if (!replica.allocator) {
        on_owners_memory.add(std::exchange(replica.uses, {}));
        return;
      }
      replica.uses.drop_finished();
      free_memory(replica, replica.uses.points());
    });
  }
  held.unlock();
  if (host_data_ == HostData::owned) {
    if (owner_.use_count() != 0) attempt([&] { drop_after(std::move(on_owners_memory), std::move(owner_)); });
  } else if (!attempt([&] { on_owners_memory.wait(); })) {
    report_misuse(
        {ErrorCode::driver_failure,
         fmt::format("{} is gone, but queued work may still touch the memory that it borrowed", name())});
  }
  owner_ = nullptr;
  shared_ = nullptr;
}

void BufferCore::set_pinned(bool is_pinned) {
  const Lock held = lock();
  is_pinned_ = is_pinned;
  note_change();
}

void BufferCore::set_priority(int priority) {
  const Lock held = lock();
  priority_ = priority;
  note_change();
}

BufferStatistics BufferCore::statistics() {
  const Lock held = lock();
  return statistics_;
}

}  // namespace plimsoll::detail
