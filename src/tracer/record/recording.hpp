#pragma once

#include <cstdint>
#include <string_view>

#include "support/os/process.hpp"
#include "support/trace/device_traits.hpp"
#include "support/trace/event.hpp"
#include "support/trace/run_settings.hpp"

/// What `plimsoll run` loads into a program. It must stay invisible: nothing here throws into the program,
/// prints without need, or starts before the first call that is worth recording. Its state is never
/// destroyed.
namespace plimsoll::tracer {

namespace os = detail::os;
using detail::Event;
using detail::number_of;

/// The one object of a type. Hooks run until the process ends, after the destructors of statics.
template <class State>
State& never_destroyed() {
  static auto* const state = new State;
  return *state;
}

const detail::RunSettings& run_settings() noexcept;
/// Returns false outside a run, and in a child that was forked from a traced process.
bool is_traced() noexcept;

/// Every hook makes one first, and only forwards the call unless it is true. It is false outside a run, in a
/// child that was forked from a traced process, and within another on this thread: so what the tracer asks of
/// a driver, and what one runtime asks of the one below it, is not seen.
class Call {
 public:
  Call() noexcept;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  explicit operator bool() const noexcept { return is_outermost_; }

 private:
  bool is_outermost_;
};

/// Suspends the thread's Call, so that the hooks see what is called meanwhile.
class OutsideCall {
 public:
  OutsideCall() noexcept;
  OutsideCall(const OutsideCall&) = delete;
  OutsideCall& operator=(const OutsideCall&) = delete;
  ~OutsideCall();

 private:
  bool was_in_call_;
};

/// Whether the thread is in Plimsoll's heap, which is taking or returning its own pages. A program that links
/// Plimsoll is recorded by its blocks, so such a call must not be recorded as well.
bool is_heap_calling() noexcept;
void count_heap_calls(int change) noexcept;

/// Fills in the time and the thread, and writes. The first one starts the process's trace and the sampler.
/// All that follows is thread-safe, and keeps errno.
void record(Event event) noexcept;
/// Records the event with the caller's stack.
void record_here(Event event) noexcept;

/// The steady clock, as in Event::time_ns.
std::uint64_t now_ns() noexcept;

/// The number by which events name a device, such as "cuda:0" or "opencl:1". One name gives one number.
/// `traits` are those of support/trace/device_traits.hpp that the caller knows.
std::uint64_t device_number(std::string_view name, std::string_view product, std::uint64_t total_bytes,
                            std::uint64_t traits) noexcept;
/// The number for Event::label. It takes a lock and a hash, so remember it. The table is bounded.
std::uint64_t label_number(std::string_view text) noexcept;

/// Records something for a vendor's bug report, such as "CUDA driver" and "13.0".
void record_fact(std::string_view name, std::string_view value) noexcept;
/// Prints a warning, unless the program has put another file in the place of its standard error.
void tell_user(std::string_view text) noexcept;
/// Records the first notice of each kind, and prints it if `is_printed`.
void notify_once(Event::Notice notice, std::string_view text, bool is_printed) noexcept;

}  // namespace plimsoll::tracer
