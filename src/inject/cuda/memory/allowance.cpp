#include "inject/cuda/memory/allowance.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <map>

#include "base/error.hpp"

namespace plimsoll::inject::cuda {
namespace {

using Patience = LeavingBlocks::Patience;

struct Allowances {
  std::mutex mutex;
  std::map<int, Allowance> by_ordinal;
};

Allowances& allowances() {
  static auto* const all = new Allowances;
  return *all;
}

Ledger& ledger_of(TracedDevice device) {
  std::size_t total_bytes = 0;
  real::device_total(&total_bytes, device.ordinal);
  std::size_t free_bytes = total_bytes;
  if (const auto current = tracker().current_device(); current && current->ordinal == device.ordinal) {
    const Unnoticed quiet{tracker().vendor};
    real::memory_info(&free_bytes, &total_bytes);
  }
  return Ledger::of_device(device.number, total_bytes, free_bytes);
}

/// The copy that the program has, or else the one beside the tracer.
void* load_library() {
  constexpr const char* name = "libplimsoll.so.0";
  if (void* loaded = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return loaded;
  Dl_info tracer{};
  dladdr(reinterpret_cast<void*>(&load_library), &tracer);
  const auto folder = std::filesystem::canonical(tracer.dli_fname).parent_path().parent_path();
  void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) detail::warn(dlerror());
  return library;
}

detail::RunHeap* open_heap(int ordinal) {
  void* library = load_library();
  auto* open = library != nullptr
                   ? reinterpret_cast<decltype(&plimsoll_run_heap)>(dlsym(library, "plimsoll_run_heap"))
                   : nullptr;
  detail::RunHeap* heap =
      open != nullptr ? open(PLIMSOLL_VERSION, ("cuda:" + std::to_string(ordinal)).c_str()) : nullptr;
  if (heap == nullptr) {
    detail::warn(
        "this release's heap is not to be had, so the driver allocates: the budget holds, but nothing "
        "overflows");
  }
  return heap;
}

Charge granted() {
  static char nothing = 0;
  return {Charge{}, &nothing};
}

}  // namespace

Allowance& Allowance::of(TracedDevice device) {
  const std::lock_guard lock{allowances().mutex};
  return allowances().by_ordinal.try_emplace(device.ordinal, device).first->second;
}

Allowance::Allowance(TracedDevice device)
    : device_{device},
      ledger_{ledger_of(device)},
      heap_keeps_budget_{budget_bytes() && run_settings().serves_from_heap()} {}

detail::RunHeap* Allowance::heap() {
  if (was_reset_) return nullptr;
  std::call_once(has_opened_, [&] {
    const Unnoticed quiet{tracker().vendor};
    detail::attempt([&] { heap_ = open_heap(device_.ordinal); });
    if (heap_ == nullptr) heap_keeps_budget_ = false;
    meet_other_heaps();
  });
  return heap_;
}

/// The driver lets programs copy between devices, and enable peers, only for its own allocations.
void Allowance::meet_other_heaps() {
  std::vector<detail::RunHeap*> others;
  {
    const std::lock_guard lock{allowances().mutex};
    for (const auto& [ordinal, other] : allowances().by_ordinal) {
      if (&other != this && other.heap_ != nullptr && !other.was_reset_) others.push_back(other.heap_);
    }
  }
  detail::RunHeap* own = heap_;
  for (detail::RunHeap* other : others) {
    if (own == nullptr || (own->admit(*other) && other->admit(*own))) continue;
    notify_once(
        Event::Notice::heap_differs,
        "two devices cannot reach each other's memory, so a plain copy between them may fail: if it does, "
        "add --legacy-ipc",
        true);
  }
}

bool Allowance::redirects() { return heap_keeps_budget_ && heap() != nullptr; }

std::size_t Allowance::free_bytes() {
  if (!redirects()) return ledger_.free_bytes();
  leaving_.collect(Patience::none);
  return heap()->available_bytes();
}

Charge Allowance::charge(std::size_t bytes) {
  if (!budget_bytes()) return granted();
  return redirects() ? charge_anyone(bytes, false) : ledger_.charge(bytes);
}

Charge Allowance::charge_host(std::size_t bytes) {
  if (!run_settings().overflows) return nullptr;
  return heap() != nullptr ? charge_anyone(bytes, true) : Ledger::of_host().charge(bytes);
}

Charge Allowance::charge_heap_page(std::size_t bytes) {
  if (heap_keeps_budget_) return granted();
  has_counted_heap_ = true;
  return ledger_.charge(bytes);
}

Charge Allowance::charge_anyone(std::size_t bytes, bool is_on_host) {
  detail::RunHeap* payer = heap_;
  const Unnoticed quiet{tracker().vendor};
  if (!payer->charge(bytes, is_on_host) &&
      !(leaving_.collect(Patience::all) && payer->charge(bytes, is_on_host))) {
    return nullptr;
  }
  return {payer, [=](detail::RunHeap* heap) { heap->refund(bytes, is_on_host); }};
}

HeapBlock Allowance::allocate(std::size_t bytes, bool is_on_host) {
  detail::RunHeap* from = is_on_host && !run_settings().overflows ? nullptr : heap();
  if (from == nullptr) {
    if (was_reset_ && run_settings().overflows)
      notify_once(Event::Notice::heap_differs, "nothing overflows once the program has reset the device",
                  true);
    return {};
  }
  leaving_.collect(Patience::none);
  Address address = from->allocate(bytes, is_on_host);
  if (address == 0 && leaving_.collect(Patience::all)) address = from->allocate(bytes, is_on_host);
  return {from, address, bytes, is_on_host};
}

void Allowance::open_to_peers() {
  if (heap_keeps_budget_ || run_settings().overflows) heap();
}

bool Allowance::trim() {
  detail::RunHeap* own = heap_ != nullptr || has_counted_heap_ ? heap() : nullptr;
  if (own == nullptr) return false;
  // The hooks may have counted those pages, and must see them go.
  const OutsideCall seen;
  own->trim();
  return true;
}

void Allowance::close_heap() {
  if (trim()) {
    heap_keeps_budget_ = false;
    was_reset_ = true;
  }
}

}  // namespace plimsoll::inject::cuda
