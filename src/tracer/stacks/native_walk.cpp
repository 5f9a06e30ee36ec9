#include "tracer/stacks/native_walk.hpp"

#include <unwind.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "support/os/thread.hpp"
#include "tracer/stacks/lossy_map.hpp"

// libgcc's unwinder interprets a frame's unwind table each time that it meets the frame. But what the table
// says for one return address never changes, and on x86-64 it fits a word. So libgcc is asked once for each
// address, and a walk takes one look-up and at most three loads a frame. libgcc walks what no such rule
// describes: signal frames, stacks other than the thread's own, and other architectures.

namespace plimsoll::tracer {
namespace {

/// Calls `visit` with each frame, until that returns false.
template <class Visit>
void unwind_with_libgcc(Visit visit) noexcept {
  const auto step = [](_Unwind_Context* context, void* visitor) {
    int is_interrupted = 0;
    const Address next = _Unwind_GetIPInfo(context, &is_interrupted);
    // Readers step back from a return address, so an interrupted instruction's must be a little further on.
    const NativeFrame frame{next + (is_interrupted != 0 ? 1 : 0), _Unwind_GetCFA(context)};
    return next != 0 && (*static_cast<Visit*>(visitor))(frame) ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(step, &visit);
}

/// The tracer has its own copy of libgcc. That sets up a table in its first walk, and aborts if the program's
/// copy unwinds through a hook before then, as when a thread is cancelled.
[[gnu::constructor]] void prepare_own_unwinder() noexcept {
  unwind_with_libgcc([](const NativeFrame&) { return false; });
}

#ifdef PLIMSOLL_HAS_FRAME_RULES

constexpr int rbp_column = 6;
constexpr int rsp_column = 7;
constexpr int return_column = 16;

/// libgcc's answer to `__frame_state_for`, whose layout is frozen for programs from before GCC 3.
struct LibgccFrameState {
  enum class Saved : char { unchanged = 0, at_offset = 1, first_of_undefined = 6 };
  std::array<void*, 2> unused;
  long cfa_offset;
  long arguments_bytes;
  std::array<long, 18> offsets;
  unsigned short cfa_register;
  unsigned short return_register;
  std::array<Saved, 18> saved;
};
extern "C" LibgccFrameState* libgcc_frame_state(void* code,
                                                LibgccFrameState* state) __asm__("__frame_state_for");

/// How to get from a frame to its top, which is its caller's stack pointer. The return address is just below.
struct FrameRule {
  // NOLINTNEXTLINE(performance-enum-size): a rule must be one word, without padding.
  enum class Top : std::uint16_t { above_rsp = 1, above_rbp, stored_below_rbp, none, not_learnt, too_hard };
  Top top = Top::too_hard;
  /// How far below the top the caller's rbp is saved. Zero if it is still in the register.
  std::uint16_t rbp_bytes = 0;
  std::uint32_t bytes = 0;
};

constinit LossyMap<12> frame_rules;

std::uint64_t rule_key(Address return_address, std::uint64_t epoch) noexcept {
  return return_address ^ std::rotr(epoch, 16);
}

[[gnu::noinline]] FrameRule ask_for_rule(Address return_address) noexcept {
  using Saved = LibgccFrameState::Saved;
  using enum FrameRule::Top;
  if (function_around(return_address) == 0) return {none};
  LibgccFrameState state{};
  if (libgcc_frame_state(detail::pointer_to(return_address - 1), &state) == nullptr) return {not_learnt};
  if (state.saved[return_column] >= Saved::first_of_undefined) return {none};
  const long rbp_bytes = -state.offsets[rbp_column];
  const bool is_usual =
      state.saved[return_column] == Saved::at_offset && state.offsets[return_column] == -8 &&
      state.saved[rsp_column] == Saved::unchanged && state.saved[rbp_column] <= Saved::at_offset &&
      (state.cfa_register == rsp_column || state.cfa_register == rbp_column) &&
      std::in_range<std::uint16_t>(rbp_bytes) && std::in_range<std::uint32_t>(state.cfa_offset);
  if (!is_usual) return {};
  return {state.cfa_register == rsp_column ? above_rsp : above_rbp, static_cast<std::uint16_t>(rbp_bytes),
          static_cast<std::uint32_t>(state.cfa_offset)};
}

/// To realign the stack for AVX, GCC stores a frame's top among the registers below rbp, and copies the
/// return address above it. libgcc does not give out that rule, but one walk shows which word it is.
FrameRule observe_realigned_frame(const NativeFrame& frame, Address rbp, const NativeFrame& caller) noexcept {
  constexpr std::uint32_t saved_register_bytes = 48;
  if (rbp <= frame.stack_pointer || rbp >= caller.stack_pointer - 16 ||
      peek(rbp + 8) != caller.return_address) {
    return {};
  }
  FrameRule rule;
  for (std::uint32_t bytes = 8; bytes <= saved_register_bytes && rbp - bytes >= frame.stack_pointer;
       bytes += 8) {
    if (peek(rbp - bytes) != caller.stack_pointer) continue;
    if (rule.bytes != 0) return {};
    rule = {.top = FrameRule::Top::stored_below_rbp, .bytes = bytes};
  }
  return rule;
}

[[gnu::noinline]] FrameRule learn_rule(const NativeFrame& frame, Address rbp, std::uint64_t epoch) noexcept {
  FrameRule rule = ask_for_rule(frame.return_address);
  if (rule.top == FrameRule::Top::not_learnt) {
    rule = {};
    unwind_with_libgcc([&](const NativeFrame& caller) {
      if (caller.stack_pointer <= frame.stack_pointer) return true;
      rule = observe_realigned_frame(frame, rbp, caller);
      return false;
    });
  }
  frame_rules.put(rule_key(frame.return_address, epoch), std::bit_cast<std::uint64_t>(rule));
  return rule;
}

struct StackBounds {
  Address low;
  Address high;
};

StackBounds own_stack_bounds() noexcept {
  [[gnu::tls_model("initial-exec")]] static thread_local StackBounds bounds{};
  if (bounds.high != 0) [[likely]]
    return bounds;
  const detail::Range stack = detail::os::stack_range();
  bounds = stack.bytes != 0 ? StackBounds{stack.address, stack.end()} : StackBounds{1, 1};
  return bounds;
}

/// The number of frames, or nothing if libgcc must walk. It reads only from the thread's stack.
[[gnu::noinline]] std::optional<std::size_t> walk_by_rules(std::span<NativeFrame> frames,
                                                           std::uint64_t epoch) noexcept {
  using enum FrameRule::Top;
  const Address start = detail::address_of(__builtin_frame_address(0));
  const auto [low, high] = own_stack_bounds();
  if (start < low || start >= high) return std::nullopt;
  Address rbp = peek(start);
  Address return_address = peek(start + 8);
  Address bottom = start + 16;
  std::size_t count = 0;
  while (count < frames.size() && return_address != 0) {
    frames[count] = {return_address, bottom};
    const std::uint64_t known = frame_rules.find(rule_key(return_address, epoch));
    const FrameRule rule =
        known != 0 ? std::bit_cast<FrameRule>(known) : learn_rule(frames[count], rbp, epoch);
    ++count;
    Address top = (rule.top == above_rsp ? bottom : rbp) + rule.bytes;
    if (rule.top > above_rbp) [[unlikely]] {
      if (rule.top == none) break;
      if (rule.top != stored_below_rbp || rbp < bottom + rule.bytes || rbp > high - 8) return std::nullopt;
      top = peek(rbp - rule.bytes);
      rbp = peek(rbp);
    }
    if (top < bottom + std::max<Address>(8, rule.rbp_bytes) || top > high) break;
    if (rule.rbp_bytes != 0) rbp = peek(top - rule.rbp_bytes);
    return_address = peek(top - 8);
    bottom = top;
  }
  return count;
}

#endif

}  // namespace

std::span<NativeFrame> walk_native_stack(std::span<NativeFrame> frames,
                                         [[maybe_unused]] std::uint64_t epoch) noexcept {
#ifdef PLIMSOLL_HAS_FRAME_RULES
  if (const auto count = walk_by_rules(frames, epoch)) return frames.first(*count);
#endif
  std::size_t count = 0;
  unwind_with_libgcc([&](const NativeFrame& frame) {
    frames[count++] = frame;
    return count < frames.size();
  });
  return frames.first(count);
}

Address function_around(Address return_address) noexcept {
  // It steps back into the call by itself.
  return detail::address_of(_Unwind_FindEnclosingFunction(detail::pointer_to(return_address)));
}

}  // namespace plimsoll::tracer
