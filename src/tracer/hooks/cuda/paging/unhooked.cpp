#include "tracer/hooks/cuda/paging/unhooked.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <tuple>

#include "support/base/error.hpp"
#include "tracer/hooks/cuda/hooks.hpp"

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the assembly below defines it.
extern "C" [[gnu::visibility("hidden")]] char plimsoll_stubs[];

namespace plimsoll::tracer::cuda {
namespace {

/// The assembly repeats these two numbers.
constexpr std::size_t stub_count = 256;
constexpr std::size_t stub_bytes = 16;

struct StubTarget {
  void* function;
  std::string name;
};
constinit std::array<std::atomic<const StubTarget*>, stub_count> stub_targets{};

}  // namespace

bool is_unhooked_submission(const char* symbol) noexcept {
  const std::string_view name{symbol};
  // A hook's name without its suffix is of a form from before 64-bit pointers, which cannot reach a page.
  const auto is_known = [&](const Hook* hook) { return name == hook->symbol || name == hook->base_name; };
  return gating_of(name) >= Gating::submits && std::ranges::none_of(all_hooks(), is_known) &&
         library.find(symbol) != nullptr;
}

void stop_paging_for(std::string_view name) noexcept {
  const InsideGate inside;
  gate_lock::note_unhooked(name);
}

void* stub_for_unhooked(std::string_view name, void* function) noexcept {
  void* stub = nullptr;
  detail::attempt([&] {
    auto made = std::make_unique<const StubTarget>(StubTarget{function, std::string{name}});
    for (std::size_t index = 0; index < stub_count && stub == nullptr; ++index) {
      const StubTarget* known = nullptr;
      if (stub_targets.at(index).compare_exchange_strong(known, made.get())) std::ignore = made.release();
      if (known == nullptr || known->function == function) stub = &plimsoll_stubs[index * stub_bytes];
    }
  });
  if (stub != nullptr) return stub;
  stop_paging_for(name);
  return function;
}

/// Takes an address within a stub, and returns the function to jump to.
extern "C" [[gnu::used, gnu::visibility("hidden")]] void* plimsoll_enter_stub(const char* place) noexcept {
  const StubTarget* target = stub_targets[static_cast<std::size_t>(place - plimsoll_stubs) / stub_bytes];
  stop_paging_for(target->name);
  return target->function;
}

// The function's parameters are not known, so the stack and all registers that can hold one stay as they are.
#ifdef __x86_64__
PLIMSOLL_ASSEMBLE("plimsoll_stubs", R"(
.rept 256
  endbr64
  lea (%rip), %r11
  jmp 1f
  .p2align 4
.endr
1:
  sub $184, %rsp
  .cfi_adjust_cfa_offset 184
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 16 * \n(%rsp)
.endr
  mov %rdi, 128(%rsp)
  mov %rsi, 136(%rsp)
  mov %rdx, 144(%rsp)
  mov %rcx, 152(%rsp)
  mov %r8, 160(%rsp)
  mov %r9, 168(%rsp)
  mov %r11, %rdi
  call plimsoll_enter_stub
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16 * \n(%rsp), %xmm\n
.endr
  mov 128(%rsp), %rdi
  mov 136(%rsp), %rsi
  mov 144(%rsp), %rdx
  mov 152(%rsp), %rcx
  mov 160(%rsp), %r8
  mov 168(%rsp), %r9
  add $184, %rsp
  .cfi_adjust_cfa_offset -184
  jmp *%rax
)");
#else
PLIMSOLL_ASSEMBLE("plimsoll_stubs", R"(
.rept 256
  hint 34
  adr x16, .
  b 1f
  .p2align 4
.endr
1:
  stp x29, x30, [sp, -208]!
  .cfi_adjust_cfa_offset 208
  .cfi_rel_offset x30, 8
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
  str x\n, [sp, 16 + 8 * \n]
  str q\n, [sp, 80 + 16 * \n]
.endr
  mov x0, x16
  bl plimsoll_enter_stub
  mov x16, x0
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
  ldr x\n, [sp, 16 + 8 * \n]
  ldr q\n, [sp, 80 + 16 * \n]
.endr
  ldp x29, x30, [sp], 208
  .cfi_adjust_cfa_offset -208
  .cfi_restore x30
  br x16
)");
#endif

}  // namespace plimsoll::tracer::cuda
