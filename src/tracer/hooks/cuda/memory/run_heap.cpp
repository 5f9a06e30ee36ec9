#include "tracer/hooks/cuda/memory/run_heap.hpp"

#include <chrono>
#include <filesystem>
#include <thread>
#include <utility>

#include "support/base/error.hpp"
#include "support/os/library.hpp"
#include "tracer/hooks/cuda/memory/context_tools.hpp"

namespace plimsoll::tracer::cuda {
namespace {

constexpr std::uint64_t loading_timeout_ns = 2'000'000'000;

/// It is zero until a thread begins to load.
constinit std::atomic<std::uint64_t> loading_deadline_ns{0};
constinit std::atomic<bool> has_loading_ended{false};
constinit std::atomic<decltype(&plimsoll_run_heap)> heap_opener{nullptr};
constinit std::atomic<detail::LinkedBlocks*> library_blocks{nullptr};

[[gnu::tls_model("initial-exec")]] thread_local const RunHeapCall* innermost_heap_call = nullptr;

/// The copy that the program has, or else the one beside the tracer.
os::Library load_library() {
  constexpr const char* name = "libplimsoll.so.0";
  if (const os::Library loaded = os::Library::if_loaded(name)) return loaded;
  const auto folder = std::filesystem::canonical(os::own_binary_path()).parent_path().parent_path();
  os::LoadFailure failure;
  const os::Library library = os::Library::load(folder / name, failure);
  if (!library) tell_user(failure.reason);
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
      !loading_deadline_ns.compare_exchange_strong(none, now_ns() + loading_timeout_ns))
    return;
  detail::attempt([] {
    const os::Library loaded = load_library();
    if (auto* find = loaded.find<decltype(plimsoll_linked_blocks)>("plimsoll_linked_blocks"))
      library_blocks = find(PLIMSOLL_VERSION);
    auto* open = loaded.find<decltype(plimsoll_run_heap)>("plimsoll_run_heap");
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
  const HiddenCalls hidden{tracker().api};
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

detail::LinkedBlocks* linked_blocks_of_run() noexcept { return library_blocks; }

RunHeapCall::RunHeapCall(detail::RunHeap* heap) noexcept
    : outer_{std::exchange(innermost_heap_call, this)}, heap_{heap} {}

RunHeapCall::~RunHeapCall() { innermost_heap_call = outer_; }

detail::RunHeap* RunHeapCall::heap() noexcept { return is_active() ? innermost_heap_call->heap_ : nullptr; }

bool RunHeapCall::is_active() noexcept { return innermost_heap_call != nullptr; }

}  // namespace plimsoll::tracer::cuda
