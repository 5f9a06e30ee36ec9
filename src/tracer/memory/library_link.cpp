// How a program that links Plimsoll is recorded: by the blocks of its heap.

#include "tracer/memory/library_link.hpp"

#include <array>
#include <cstdlib>
#include <map>

#include "support/base/error.hpp"
#include "support/trace/tracer_link.hpp"
#include "tracer/memory/budget_policy.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer {
namespace {

constinit std::atomic<detail::TracerLink::TrimHeaps> trim_heaps{nullptr};

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class LibraryLink final : public detail::TracerLink {
 public:
  std::uint64_t add_device(const DeviceInfo& info, std::uint64_t traits) noexcept override {
    const std::uint64_t number =
        device_number(info.name, info.product, info.total_bytes, traits | detail::device_traits::recorded);
    if (info.name == "system" && std::getenv("PLIMSOLL_SYSTEM_BUDGET") == nullptr) unlimited_system_ = number;
    return number;
  }

  std::optional<std::size_t> ceiling(std::uint64_t device, std::size_t total_bytes,
                                     std::size_t free_bytes) noexcept override {
    if (!is_traced()) return std::nullopt;
    return BudgetCounter::budget_of_device(device, total_bytes, free_bytes);
  }

  void watch_heap(std::uint64_t device, ReadHeap read, void* heap) noexcept override {
    if (!is_traced()) return;
    add_heap_probe([=] { record_heap_sample(device, HeapOwner::program, read(heap)); });
  }

  void offer_trimming(TrimHeaps trim) noexcept override { trim_heaps = trim; }

  void record(const Event& event, std::string_view label) noexcept override {
    detail::attempt([&] {
      if (event.kind == Event::Kind::failure) sample_now();
      if (event.kind == Event::Kind::free) note_linked_free(event.address);
      if (event.kind == Event::Kind::allocate && event.device == unlimited_system_) {
        note_outside_budget(
            "the host memory that this program takes from Plimsoll, as PetscMalloc does: "
            "--system-budget limits that");
      }
      Event own = event;
      own.label = label_number(label);
      // The heap's ids of streams are not the numbers that WorkCount gives.
      if (own.stream != 0) own.stream |= std::uint64_t{1} << 20U;
      // No report uses the stack of a free, and frameworks free as often as they launch.
      own.kind == Event::Kind::free ? tracer::record(std::move(own)) : record_here(std::move(own));
    });
  }

  void count_heap_calls(int change) noexcept override { tracer::count_heap_calls(change); }

  detail::Gate* gate(std::string_view family) noexcept override {
    return family == "cuda" ? cuda_gate() : nullptr;
  }

 private:
  std::atomic<std::uint64_t> unlimited_system_{UINT64_MAX};
};

}  // namespace

void record_heap_sample(std::uint64_t device, HeapOwner owner, std::size_t held_bytes) {
  // Only one thread samples at a time.
  static auto* const by_device = new std::map<std::uint64_t, std::array<std::size_t, 2>>;
  auto& held = (*by_device)[device];
  held.at(number_of(owner)) = held_bytes;
  record_sample(Event::Gauge::heap_held, device, held[0] + held[1]);
}

void trim_linked_heaps(const std::string& device) {
  // The hooks have counted those pages, and must see them go.
  const OutsideCall seen;
  if (const auto trim = trim_heaps.load()) trim(device.c_str());
}

}  // namespace plimsoll::tracer

plimsoll::detail::TracerLink* plimsoll_tracer_link(const char* version) noexcept {
  static plimsoll::tracer::LibraryLink link;
  if (plimsoll::tracer::run_settings().trace_path.empty()) return nullptr;
  return std::string_view{version} == PLIMSOLL_VERSION ? &link : nullptr;
}
