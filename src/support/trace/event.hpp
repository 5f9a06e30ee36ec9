#pragma once

#include <cstdint>
#include <string>

#include "support/base/range.hpp"

namespace plimsoll::detail {

/// One record of a trace. docs/traces.md gives the file format. The values of all enumerations here are
/// stored in files: never change or reuse one.
struct Event {
  enum class Kind : std::uint8_t {
    /// Names `device` in `text`. `bytes` is its total memory, and `memory` has the bits of device_traits.hpp.
    /// It is repeated when more of those are learnt. Outside a run, `count` is the process's id and `other`
    /// the clock tick at which it started, by which it knows its own trace after exec.
    device = 1,
    /// Gives `label` its `text`.
    label = 2,
    /// `memory` is a MemoryKind, and `other` a Source.
    allocate = 3,
    /// `count` is not zero if the block went with its context, and the same holds for `destroy`.
    free = 4,
    /// A request that was refused. `other` is a Source, and `count` a Refuser.
    failure = 5,
    /// `stream` was declared to use the block.
    use = 6,
    /// The process began to end in order. In the trace of a run, its libraries' last frees may follow.
    end = 7,
    /// `bytes` of a buffer whose block is at `address` came to the device or, with `on_host`, went from it to
    /// the host.
    move = 8,
    /// That buffer left the device under pressure.
    spill = 9,
    /// `memory` is an Advice::Kind, `text` the call site, and `bytes` all that the buffer had moved.
    advice = 10,

    /// Starts `bytes` of the file that belong to the process with the number `count`. Readers consume it.
    part = 11,
    /// The first record of a process: `count` is its id, `other` its parent's, and `text` its command line.
    process = 12,
    /// `text` is a name, a tab and a value, such as the version of a driver.
    fact = 13,
    /// Names module `count`, from 1: `text` is its build id in hexadecimal, a tab and its path.
    module = 14,
    /// Defines `stack`, from 1, as one frame that the stack `other` calls; zero is no stack. In module
    /// `count`,
    /// `bytes` is the return address, as the module's file has it. Without a module the frame is Python's:
    /// `bytes` is its line, and `text` its function, a tab and its file.
    frame = 15,
    /// What the return address `bytes` stands for in all processes: `text` is the module's path, the function
    /// and
    /// the file, between tabs, and `count` the line. Inlined calls give several in a row, the innermost
    /// first.
    symbol = 16,
    /// One command other than a copy was given to `stream`. `label` names it.
    submit = 17,
    /// One command that copies `bytes` from `other` to `address`. `memory` is a Direction. A side in an
    /// OpenCL
    /// buffer is the buffer's handle, with the offset in `alignment`.
    copy = 18,
    /// The first `other` commands of `stream` are known to have finished.
    complete = 19,
    /// The program waited `count` nanoseconds for the first `other` commands of `stream`, which have
    /// finished.
    wait = 20,
    /// The program gave up the block or, with `memory`, that Object, but commands may still hold it. Its
    /// `free` or
    /// `destroy` follows when they do not.
    release = 21,
    /// `address` is the handle of an Object, which is in `memory`.
    create = 22,
    destroy = 23,
    /// The Gauge in `memory` reads `bytes`.
    sample = 24,
    /// `memory` is a Notice, and `text` tells the user.
    notice = 25,
    /// The command of a run ended with the status `count`, or by the signal `other`.
    exit = 26,
    /// The pager brought `bytes` to the device and sent `other` bytes to the host, which now has `address`
    /// bytes of live pages. The device stood idle for `count` nanoseconds, and `alignment` of them were
    /// copies. `arena` is the most that live pages have taken so far, on both sides together.
    paging = 27,
  };

  /// How memory was taken.
  enum class Source : std::uint8_t {
    /// From Plimsoll's heap, by a program that links it. The heap's own pages are not recorded.
    heap = 0,
    /// From a driver: cuMemAlloc, an OpenCL buffer (the address is its handle), SVM, USM.
    plain = 1,
    /// From a driver's stream-ordered pool.
    pooled = 2,
    /// Physical pages that the program maps itself. The address is their handle.
    mapped = 3,
    /// An array or image. The address is its handle.
    image = 4,
    /// The program's own host memory, which it has pinned or lent to a buffer.
    registered = 5,
  };
  enum class Refuser : std::uint8_t { budget = 0, driver = 1 };
  enum class Direction : std::uint8_t {
    unknown = 0,
    to_device = 1,
    from_device = 2,
    within_device = 3,
    between_devices = 4,
    within_host = 5,
  };
  enum class Object : std::uint8_t {
    event = 1,
    stream = 2,
    context = 3,
    program = 4,
    kernel = 5,
    graph = 6,
    other = 7,
  };
  enum class Gauge : std::uint8_t {
    /// The process's anonymous and shared memory that is resident. It has no device.
    host_resident = 0,
    /// What the driver says is in use on the whole device, by all processes.
    device_used = 1,
    /// What the driver says that this process uses of it.
    process_used = 2,
    /// What the driver's stream-ordered pools hold, their live blocks included.
    pool_held = 3,
    /// What Plimsoll's heap holds on the device.
    heap_held = 4,
    budget = 5,
  };
  enum class Notice : std::uint8_t {
    /// Some of the process's work cannot be seen.
    blind = 0,
    /// The process's records end here, as the file could not grow.
    recording_stopped = 1,
    overflow_began = 2,
    /// A submission went past the limit, as the work before it seemed to wait for the program.
    limit_passed = 3,
    /// The limit on work in flight has held submissions back for `count` nanoseconds more.
    held_back = 4,
    /// The program relies on something that the driver's memory has and the heap's lacks.
    heap_differs = 5,
    /// The program takes memory that the run's budget does not limit.
    outside_budget = 6,
    /// Pages cannot move, or can no longer move, so what has gone to the host stays there.
    paging_stopped = 7,
    /// A framework keeps its own allocator, although the run has a heap.
    own_allocator = 8,
  };

  Kind kind = Kind::end;
  /// Since the trace began.
  std::uint64_t time_ns = 0;
  std::uint64_t thread = 0;
  std::uint64_t device = 0;
  std::uint64_t stream = 0;
  Address address = 0;
  std::uint64_t bytes = 0;
  /// Zero for the default.
  std::uint64_t alignment = 0;
  std::uint64_t label = 0;
  /// Not zero for a block inside a reservation or wrapped memory.
  std::uint64_t arena = 0;
  /// The MemoryKind of an allocation.
  std::uint64_t memory = 0;
  /// Not zero for a block that draws on the host's memory and not on its device's. With MemoryKind::device,
  /// or managed and from a driver, it has overflowed.
  std::uint64_t on_host = 0;
  std::uint64_t stack = 0;
  std::uint64_t count = 0;
  std::uint64_t other = 0;
  std::string text{};
  /// Set by readers. Devices, streams, labels, modules and stacks are numbered within each process, and only
  /// the events of one process are in the order of time. Zero is `plimsoll run` itself, or the only process.
  std::uint64_t process = 0;

  friend bool operator==(const Event&, const Event&) = default;
};

/// An enumeration as a number of an Event.
template <class Enumeration>
constexpr std::uint64_t number_of(Enumeration value) noexcept {
  return static_cast<std::uint64_t>(value);
}

}  // namespace plimsoll::detail
