#include "tracer/hooks/cuda/memory/run_heap.hpp"

#include <dlfcn.h>

#include <chrono>
#include <filesystem>
#include <thread>
#include <utility>

#include "support/base/error.hpp"
#include "tracer/hooks/cuda/memory/context_tools.hpp"

namespace plimsoll::inject::cuda {
namespace {

constexpr std::uint64_t patience_for_loading_ns = 2'000'000'000;

/// Zero until a thread begins to load.
constinit std::atomic<std::uint64_t> loading_deadline_ns{0};
constinit std::atomic<bool> has_loading_ended{false};
constinit std::atomic<decltype(&plimsoll_run_heap)> heap_opener{nullptr};

[[gnu::tls_model("initial-exec")]] thread_local const detail::RunHeap* called_heap = nullptr;

/// The copy that the program has, or else the one beside the tracer.
void* load_library() {
  constexpr const char* name = "libplimsoll.so.0";
  if (void* loaded = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return loaded;
  Dl_info tracer{};
  dladdr(reinterpret_cast<void*>(&load_library), &tracer);
  const auto folder = std::filesystem::canonical(tracer.dli_fname).parent_path().parent_path();
  void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) tell_user(dlerror());
  return library;
}

void warn_of_missing_heap() {
  tell_user(
      "this release's heap is not to be had, so the driver allocates: the budget holds, but nothing "
      "overflows");
}

}  // namespace

void load_run_heap() noexcept {
  if (!run_settings().serves_from_heap() && !run_settings().overflows) return;
  if (std::uint64_t none = 0;
      !loading_deadline_ns.compare_exchange_strong(none, now_ns() + patience_for_loading_ns))
    return;
  detail::attempt([] {
    void* loaded = load_library();
    auto* open = reinterpret_cast<decltype(&plimsoll_run_heap)>(
        loaded != nullptr ? dlsym(loaded, "plimsoll_run_heap") : nullptr);
    if (open != nullptr) open(PLIMSOLL_VERSION, nullptr);
    heap_opener = open;
  });
  if (heap_opener == nullptr) warn_of_missing_heap();
  has_loading_ended = true;
}

bool can_open_run_heap() {
  // The context may have been made out of sight, as a green one or SYCL's is.
  load_run_heap();
  while (!has_loading_ended && now_ns() < loading_deadline_ns)
    std::this_thread::sleep_for(std::chrono::microseconds{200});
  return heap_opener != nullptr;
}

detail::RunHeap* open_run_heap(cu::Device ordinal) {
  const Unnoticed quiet{tracker().vendor};
  const bool has_primary = active_primary_context(ordinal) != nullptr;
  detail::RunHeap* heap = heap_opener.load()(PLIMSOLL_VERSION, name_of_device(ordinal).c_str());
  if (heap == nullptr) {
    warn_of_missing_heap();
    return nullptr;
  }
  // The program's last release must end the context, and free its blocks.
  if (has_primary) real::context_release(ordinal);
  return heap;
}

RunHeapCall::RunHeapCall(detail::RunHeap& heap) noexcept : outer_{std::exchange(called_heap, &heap)} {}

RunHeapCall::~RunHeapCall() { called_heap = outer_; }

const detail::RunHeap* RunHeapCall::heap() noexcept { return called_heap; }

}  // namespace plimsoll::inject::cuda
