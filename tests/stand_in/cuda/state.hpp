#pragma once

// A stand-in for libcuda.so.1 with two simulated devices. It answers as the driver's documents say, and notes
// a violation where they say that behaviour is undefined. A call after fork, during exit or with a handle
// from before a reset aborts the process.

#include <array>
#include <atomic>
#include <list>
#include <set>
#include <span>

#include "common/cuda_extras.hpp"
#include "common/cuda_programs.hpp"
#include "common/simulated_commands.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_EXPORT(member, symbol, parameters) \
  extern "C" [[gnu::visibility("default")]] cu::Result symbol parameters;
// NOLINTEND(bugprone-macro-parentheses)

namespace plimsoll::test {

PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_EXPORT)
PLIMSOLL_CUDA_EXTRAS(PLIMSOLL_EXPORT)
PLIMSOLL_CUDA_PROGRAM_FUNCTIONS(PLIMSOLL_EXPORT)

using cu::invalid_value;
constexpr cu::Result invalid_device = 101;
constexpr cu::Result compilation_disabled = 223;
constexpr cu::Result invalid_handle = 400;
constexpr cu::Result not_found = 500;
constexpr cu::Result already_registered = 712;
constexpr cu::Result not_registered = 713;
constexpr cu::Result capture_unsupported = 900;
constexpr cu::Result capture_invalidated = 901;
constexpr cu::Result capture_isolation = 905;
constexpr cu::Result captured_event = 907;
constexpr cu::Result unknown_error = 999;

constexpr int max_pitch_bytes = 0x7fffffff;

/// Thrown to leave an entry point with a result.
struct Failure {
  cu::Result result;
};

inline void require(bool is_valid) {
  if (!is_valid) throw Failure{invalid_value};
}

/// What the driver tells of a graph's kernel, copy or fill.
struct Node {
  int type = 0;
  cu::Handle kernel = nullptr;
  std::vector<char> packed{};
  /// These point into `packed`.
  std::vector<void*> arguments{};
  Range to{};
  Address from = 0;
};

struct Graph {
  std::vector<Work> nodes;
  std::list<Node> described;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct Capture {
  std::uint64_t id = 0;
  int mode = 0;
  bool is_ruined = false;
  bool has_ended = false;
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
};

struct Context;

struct Stream {
  Context* context = nullptr;
  /// Null once destroyed.
  std::shared_ptr<SimulatedGpu::Stream> queue{};
  std::uint64_t context_id = 0;
  std::shared_ptr<Capture> joined{};
  bool is_green = false;

  [[nodiscard]] Capture* capture() const { return joined && !joined->has_ended ? joined.get() : nullptr; }
};

struct Event {
  Context* context = nullptr;
  std::uint64_t context_id = 0;
  SimulatedGpu::Point point{};
  std::shared_ptr<Capture> capture{};
  std::optional<std::chrono::steady_clock::time_point> first_query{};
  bool keeps_time = false;
};

struct Context {
  SimulatedGpu gpu{std::size_t{16} << 30U};
  /// Zero until it is retained, and after a reset.
  std::uint64_t id = 0;
  std::size_t references = 0;
  Stream legacy;
  /// Those whose plain allocations it can use.
  std::set<const Context*> peers;
};

/// Memory that the driver knows.
struct Region {
  enum class Kind : std::uint8_t { chunk, mapping, imported, pinned, registered, managed };
  Kind kind = Kind::chunk;
  Range range{};
  Context* owner = nullptr;
  /// Of a mapping.
  std::set<const Context*> users{};
  ManagedAdvice advice{};

  [[nodiscard]] bool is_on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
};

struct State {
  std::mutex mutex;
  std::array<Context, 2> contexts;
  std::uint64_t last_id = 0;
  std::list<Stream> streams;
  std::vector<Stream*> destroyed_streams;
  std::map<cu::Handle, std::unique_ptr<Event>> events;
  std::set<Capture*> captures;
  std::map<Address, Region> regions;
  /// Other processes' pages, by handle. Each file is positioned at its page.
  std::map<std::uint64_t, Descriptor> imported_pages;
  /// The text of programs' modules, and the names of their kernels.
  std::map<cu::Handle, std::unique_ptr<std::string>> modules;
  std::map<cu::Handle, std::unique_ptr<std::string>> kernels;
  std::atomic<std::size_t> unfinished_kernels{0};
  StandInCounts counts;
};

State& state();

/// Aborts the process if the driver must not be called now.
void check_callable();
/// Marks the calling thread as running a callback for a scope.
void run_as_callback(cu::HostFunction function, void* data);

// These need the state's lock, and throw Failure.
Context& context_of(cu::Device device);
Context& current_context();
Stream& stream_of(cu::Handle handle);
Event& event_of(cu::Handle handle);
cu::Device device_of(const Context& context);
/// Null for ordinary host memory.
Region* region_at(Address address);
/// The region that starts at `address`, which must be of this kind.
Region& region_of(Address address, Region::Kind kind);
void add_region(Region::Kind kind, Range range);
/// For the calls that a capture in progress forbids, unless the thread's mode is relaxed.
void note_unsafe_call();
[[noreturn]] void ruin(Capture& capture, cu::Result result);
void submit(Stream& stream, const Work& work);
/// It does nothing unless the stream is capturing.
void describe_node(Stream& stream, Node node);
void launch_idle_kernel(Stream& stream);
void launch_programs_kernel(Stream& stream, cu::Handle kernel, void** each, void** extra);

using StateLock = std::unique_lock<std::mutex>;

/// Frees a region that mmap gave. Like the driver, it waits for the whole device.
void unmap_when_idle(const Region& region, StateLock& lock);

/// Runs the body of an entry point. It may take the lock as an argument, to release it before it blocks.
template <class Body>
cu::Result entry(Body body) {
  check_callable();
  try {
    StateLock lock{state().mutex};
    if constexpr (std::is_invocable_v<Body, StateLock&>) {
      body(lock);
    } else {
      body();
    }
    return cu::success;
  } catch (const Failure& failure) {
    return failure.result;
  } catch (const Refusal& refusal) {
    return refusal.is_out_of_memory ? cu::out_of_memory : unknown_error;
  }
}

/// The documents do not say which of these calls a capture forbids, so the stand-in forbids all.
template <class Body>
cu::Result memory_call(Body body) {
  return entry([&] {
    note_unsafe_call();
    body(current_context().gpu);
  });
}

}  // namespace plimsoll::test
