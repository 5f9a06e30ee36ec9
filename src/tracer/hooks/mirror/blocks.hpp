#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <plimsoll/memory.hpp>

#include "tracer/hooks/mirror/devices.hpp"
#include "tracer/tracer.hpp"

namespace plimsoll::inject::mirror {

using Charge = Ledger::Charge;

struct Request {
  const Device* device = nullptr;
  std::size_t bytes = 0;
  std::size_t alignment = 0;
  /// Pinned memory draws on no budget.
  MemoryKind kind = MemoryKind::device;
  Event::Source source = Event::Source::plain;
  /// Otherwise the result is a pointer.
  bool is_handle = false;
  /// The runtime has host memory that can take its place.
  bool can_overflow = true;
  /// Set if the runtime may put the block on any device of this context.
  Handle context = nullptr;
};

/// For a buffer or an image, whose size is still to be set.
Request request_for_object(Handle context, const Device* device, Event::Source source, bool is_lent,
                           bool is_on_host) noexcept;

/// What the runtime made of a request.
struct Attempt {
  void* made = nullptr;
  /// Memory was lacking. Any other failure is a mistake of the program's.
  bool is_short = false;
};

/// One end of a copy.
struct Side {
  /// A pointer, or the handle of a whole buffer.
  detail::Address address = 0;
  std::size_t offset = 0;
  /// Null for the host's memory.
  const Device* device = nullptr;
  /// The host uses it in place, so mapping it moves nothing.
  bool is_coherent = true;
};

struct Mapping {
  Side side;
  /// Those that go back to the device.
  std::size_t written_bytes = 0;
};

/// What the queues have left to do.
struct Backlog {
  bool is_busy = false;
  /// Of the commands that were queued when the wait began. Later ones could keep it going for ever.
  std::uint64_t older_commands = 0;
};

/// The program's memory: it applies the budget, and records each block from its request to its end.
/// Thread-safe.
class Blocks {
 public:
  /// Gets queued commands going. Each wait has its own.
  using Hurry = std::function<Backlog()>;
  Blocks(Devices& devices, std::function<Hurry()> begin_wait) noexcept
      : devices_{devices}, begin_wait_{std::move(begin_wait)} {}

  struct Ticket {
    Request request;
    /// The runtime may be asked for the request as it stands.
    bool is_granted = false;
    Charge charge{};
  };
  /// It waits for blocks that only queued commands still hold, as long as those make progress.
  Ticket reserve(const Request& request) noexcept;
  /// For a request that cannot be refused. It takes as much of the budget as is left for it.
  static Ticket grant(const Request& request) noexcept;
  /// Takes the outcome of a granted request, or nothing. Turns to `on_host`, if there is one and the run
  /// allows it, and records the block or the failure. Returns the block, or null.
  void* settle(Ticket ticket, Attempt attempt, const std::function<void*()>& on_host) noexcept;

  /// A sub-buffer, or an image over a buffer. It takes no memory, and keeps the whole alive.
  void add_part(Handle part, Handle whole, std::size_t offset);
  void retain(Handle handle) noexcept;
  /// Returns the whole block if the program has now given it up, and otherwise null.
  Handle release(Handle handle) noexcept;
  /// The program has given the block up, and `remove` follows when no command holds it.
  void retire(void* block) noexcept;
  /// Call before the runtime can issue the address again, and keep the result until the memory is back.
  /// After a free that the runtime might have refused, pass the id from before it: the address may already be
  /// another block's.
  Charge remove(void* block, std::optional<std::uint64_t> id = std::nullopt) noexcept;
  /// Zero if there is no such block.
  [[nodiscard]] std::uint64_t id_of(void* block) noexcept;

  /// A mapping ends with its block at the latest. `pointer` is what the host was given.
  void add_mapping(const void* pointer, const Mapping& mapping);
  std::optional<Mapping> take_mapping(detail::Address mapped, const void* pointer) noexcept;

  [[nodiscard]] Side side_of_pointer(const void* pointer) noexcept;
  /// A buffer belongs to its context, and is taken to be on the device that uses it.
  [[nodiscard]] Side side_of_buffer(Handle buffer, std::size_t offset, const Device& user) noexcept;

 private:
  struct Block {
    Request request;
    Charge charge;
    bool has_overflowed = false;
    /// Pages of Plimsoll's heap are only counted.
    bool is_recorded = false;
    bool is_retired = false;
    std::size_t references = 1;
    std::uint64_t id = 0;
  };
  struct Part {
    detail::Address whole = 0;
    std::size_t offset = 0;
    std::size_t references = 1;
  };
  void wait_for_retired(const std::function<bool()>& try_again);
  static Event event_for(Event::Kind kind, detail::Address address, const Block& block) noexcept;

  Devices& devices_;
  std::function<Hurry()> begin_wait_;
  std::atomic<std::size_t> retired_count_{0};
  std::mutex mutex_;
  std::uint64_t last_id_ = 0;
  std::map<detail::Address, Block> blocks_;
  std::map<detail::Address, Part> parts_;
  /// By the address of the side, and then by the host's pointer.
  std::multimap<std::pair<detail::Address, detail::Address>, Mapping> mappings_;
};

}  // namespace plimsoll::inject::mirror
