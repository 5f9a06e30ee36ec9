// How the gate meets the less usual ways to the driver. They need the stand-in.

#include <link.h>

#include "tracer/cuda/paging/program.hpp"

namespace plimsoll::test {
namespace {

constexpr const char* newer_launch = "cuLaunchKernel_v99";

bool can_close(std::chrono::milliseconds patience = std::chrono::minutes{1}) {
  const bool is_closed = gate().close(patience);
  if (is_closed) gate().open();
  return is_closed;
}

void* driver_handle() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); }

void* form_for(const char* name, int version, std::uint64_t flags = 0) {
  void* function = nullptr;
  check(cuGetProcAddress_v2(name, &function, version, flags, nullptr));
  return function;
}

/// Paging goes on until the call, which waits for the gate and keeps its arguments.
void call_newer_launch(void* function) {
  expect(function != nullptr && gate().close(std::chrono::minutes{1}));
  std::atomic<bool> has_passed{false};
  std::thread caller{[&] {
    check(reinterpret_cast<NewerLaunch*>(function)(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5));
    has_passed = true;
  }};
  std::this_thread::sleep_for(std::chrono::milliseconds{100});
  expect(!has_passed);
  gate().open();
  caller.join();
  expect(!can_close() && !can_close());
}

void get_newer_form() {
  // Each of these versions gives the same function, so they must not use up the stubs.
  for (int later = 0; later < 1000; ++later) form_for("cuGraphLaunch", future_version + later);
  call_newer_launch(form_for("cuLaunchKernel", future_version));
}

void link_newer_form() {
  expect(can_close());
  expect(dlsym(dlopen(NEWER_CALLER_PATH, RTLD_LAZY), "launch_in_newer_form") != nullptr);
  expect(!can_close());
}

/// The library comes while the gate is waiting for the work that loads it.
void link_newer_form_while_closing() {
  expect(can_close());
  static std::atomic<bool> is_closing{false};
  const auto load = [](void*) {
    while (!is_closing) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
    expect(dlsym(dlopen(NEWER_CALLER_PATH, RTLD_NOW), "launch_in_newer_form") != nullptr);
  };
  check(cuLaunchHostFunc(new_stream(), load, nullptr));
  is_closing = true;
  expect(!can_close());
}

void within_upper_runtime(void (*work)()) {
  expect(dlopen(UPPER_RUNTIME_PATH, RTLD_LAZY | RTLD_GLOBAL) != nullptr);
  check(reinterpret_cast<int (*)(void (*)())>(dlsym(RTLD_DEFAULT, "hipEventQuery"))(work));
}

void call_within_another_runtime() {
  static const Kernels kernels;
  static const cu::Pointer block = take(2);
  static cu::Handle stream = new_stream();
  static constexpr auto begin = [] { check(cuStreamBeginCapture_v2(stream, cu::capture_mode_relaxed)); };
  static constexpr auto end = [] {
    cu::Handle graph = nullptr;
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphDestroy(graph));
  };
  within_upper_runtime(begin);
  expect(!can_close());
  within_upper_runtime(end);
  begin();
  within_upper_runtime(end);

  using Work = void (*)();
  for (const Work work :
       std::array<Work, 3>{[] { kernels.mix(stream, 1, {block, 1}); },
                           [] { check(cuMemcpyAsync(block + 8, block, 8, stream)); }, begin}) {
    expect(gate().close(std::chrono::minutes{1}));
    std::atomic<bool> has_passed{false};
    const std::jthread caller{[&] {
      use_device(0);
      within_upper_runtime(work);
      has_passed = true;
    }};
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    expect(!has_passed);
    gate().open();
  }
  end();
  check(cuStreamSynchronize(stream));
}

void look_up_again() {
  auto* const searches = reinterpret_cast<std::size_t (*)()>(dlsym(driver_handle(), "stand_in_search_count"));
  const auto ask = [] {
    return std::array{form_for("cuLaunchKernel", 13000), form_for("cuLaunchKernel", 13000, 2),
                      form_for("cuLaunchKernel", future_version)};
  };
  const auto first = ask();
  const std::size_t before = searches();
  expect(ask() == first && searches() == before + first.size());
  expect(first[0] != first[1] && first[0] != first[2]);

  // No search of the libraries can end while this holds the loader's list. One is due each second anyway.
  const auto closes_after_lookup = [](dl_phdr_info*, std::size_t, void* driver) {
    return dlsym(driver, "cuLaunchKernel") != nullptr && can_close(std::chrono::milliseconds{100}) ? 1 : -1;
  };
  for (int tries = 0; can_close() && dl_iterate_phdr(closes_after_lookup, driver_handle()) != 1; ++tries)
    expect(tries < 50);
  expect(can_close());
}

}  // namespace

BudgetScenarios route_scenarios() {
  return {{"newer_form", get_newer_form},
          {"newer_symbol", [] { call_newer_launch(dlsym(driver_handle(), newer_launch)); }},
          {"newer_import", link_newer_form},
          {"late_import", link_newer_form_while_closing},
          {"nested", call_within_another_runtime},
          {"look_up_again", look_up_again}};
}

}  // namespace plimsoll::test
