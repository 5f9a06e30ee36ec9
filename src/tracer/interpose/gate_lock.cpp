#include "tracer/interpose/gate_lock.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include "support/base/error.hpp"
#include "tracer/record/recording.hpp"

namespace plimsoll::tracer {
namespace {

// A thread counts itself and then reads the flag, and a pager sets the flag and then reads the count. So at
// least one of them sees the other.
constinit std::atomic<int> threads_inside{0};
constinit std::atomic<bool> is_gate_closed{false};
/// It is held while the gate is closed, and other threads sleep on it.
constinit std::mutex closed_gate_mutex;
constinit std::atomic<const std::string*> first_bypass{nullptr};

[[gnu::tls_model("initial-exec")]] thread_local bool is_inside_gate = false;
[[gnu::tls_model("initial-exec")]] thread_local bool has_closed_gate = false;
[[gnu::tls_model("initial-exec")]] thread_local int own_command_depth = 0;

void enter_gate() noexcept {
  for (++threads_inside; is_gate_closed && !has_closed_gate; ++threads_inside) {
    --threads_inside;
    const std::lock_guard until_open{closed_gate_mutex};
  }
  is_inside_gate = true;
}

void leave_gate() noexcept {
  is_inside_gate = false;
  --threads_inside;
}

}  // namespace

// In a forked child the gate may have been closed by a thread that is gone.
InsideGate::InsideGate(bool is_needed) noexcept : has_entered_{is_needed && !is_inside_gate && is_traced()} {
  if (has_entered_) enter_gate();
}

InsideGate::~InsideGate() {
  if (has_entered_) leave_gate();
}

OutsideGate::OutsideGate() noexcept : was_inside_{is_inside_gate} {
  if (was_inside_) leave_gate();
}

OutsideGate::~OutsideGate() {
  if (was_inside_) enter_gate();
}

OwnCommands::OwnCommands() noexcept { ++own_command_depth; }

OwnCommands::~OwnCommands() { --own_command_depth; }

bool OwnCommands::are_active() noexcept {
  return own_command_depth != 0 || has_closed_gate || is_heap_calling();
}

bool gate_lock::try_to_close() noexcept {
  if (has_closed_gate || !closed_gate_mutex.try_lock()) return false;
  has_closed_gate = true;
  is_gate_closed = true;
  return true;
}

bool gate_lock::has_others_inside() noexcept { return threads_inside != (is_inside_gate ? 1 : 0); }

bool gate_lock::is_held_here() noexcept { return has_closed_gate; }

void gate_lock::open() noexcept {
  if (!std::exchange(has_closed_gate, false)) return;
  is_gate_closed = false;
  closed_gate_mutex.unlock();
}

void gate_lock::note_bypass(std::string_view cause) noexcept {
  detail::attempt([&] {
    auto text = std::make_unique<const std::string>(cause);
    if (const std::string* none = nullptr; first_bypass.compare_exchange_strong(none, text.get()))
      std::ignore = text.release();
  });
}

void gate_lock::note_unhooked(std::string_view function) noexcept {
  if (bypass() != nullptr) return;
  detail::attempt([&] {
    note_bypass("the program uses a form of " + std::string{function} + " that this release does not know");
  });
}

const char* gate_lock::bypass() noexcept {
  const std::string* cause = first_bypass;
  return cause != nullptr ? cause->c_str() : nullptr;
}

}  // namespace plimsoll::tracer
