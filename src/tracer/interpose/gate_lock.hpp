#pragma once

#include <cstdint>
#include <string_view>

/// The lock behind the pagers' gate. Hooked calls share it, and a pager takes it alone. A thread enters
/// before it takes any other lock of the tracer's, so one that waits here holds up nobody.
namespace plimsoll::tracer {

/// What the gate means for one of a vendor's functions.
enum class Gating : std::uint8_t {
  none,
  /// It looks at device memory or ends a context, so it waits while pages move.
  waits,
  /// It also starts work, so no page may move if the program uses it without a hook.
  submits,
  /// It also begins or ends a capture, which its handler must learn of even within a Call.
  captures,
};

/// Waits until the gate is open, and keeps it from closing for a scope. It may be nested.
class InsideGate {
 public:
  explicit InsideGate(bool is_needed = true) noexcept;
  InsideGate(const InsideGate&) = delete;
  InsideGate& operator=(const InsideGate&) = delete;
  ~InsideGate();

 private:
  bool has_entered_;
};

/// Suspends the thread's InsideGate, if it has one.
class OutsideGate {
 public:
  OutsideGate() noexcept;
  OutsideGate(const OutsideGate&) = delete;
  OutsideGate& operator=(const OutsideGate&) = delete;
  ~OutsideGate();

 private:
  bool was_inside_;
};

/// While it lives, the thread's commands are those of a heap or a pager. They wait at the gate like any
/// others, and are then only forwarded.
class OwnCommands {
 public:
  OwnCommands() noexcept;
  OwnCommands(const OwnCommands&) = delete;
  OwnCommands& operator=(const OwnCommands&) = delete;
  ~OwnCommands();

  /// It is also true while the thread has closed the gate.
  [[nodiscard]] static bool are_active() noexcept;
};

namespace gate_lock {

/// Stops other threads from entering. It fails if one of them has done so already.
[[nodiscard]] bool try_to_close() noexcept;
[[nodiscard]] bool has_others_inside() noexcept;
[[nodiscard]] bool is_held_here() noexcept;
void open() noexcept;

/// From now on the gate cannot hold all work back, and so stays open. The first cause is kept.
void note_bypass(std::string_view cause) noexcept;
/// Does that for a function that the program uses in a form that no hook matches.
void note_unhooked(std::string_view function) noexcept;
/// Returns null while there is none.
[[nodiscard]] const char* bypass() noexcept;

}  // namespace gate_lock

}  // namespace plimsoll::tracer
