// How a program that links Plimsoll is recorded: by the blocks of its heap.

#include "base/error.hpp"
#include "inject/ledger.hpp"
#include "inject/sampler.hpp"
#include "inject/tracer.hpp"
#include "trace/tracer_link.hpp"

namespace plimsoll::inject {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local int heap_call_depth = 0;

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class LibraryLink final : public detail::TracerLink {
 public:
  std::uint64_t add_device(const DeviceInfo& info) noexcept override {
    return device_number(info.name, info.product, info.total_bytes);
  }

  std::optional<std::size_t> ceiling(std::uint64_t device, std::size_t total_bytes,
                                     std::size_t free_bytes) noexcept override {
    if (!is_traced()) return std::nullopt;
    return Ledger::of_device(device, total_bytes, free_bytes).limit_bytes();
  }

  void watch_heap(std::uint64_t device, ReadHeap read, void* heap) noexcept override {
    if (!is_traced()) return;
    add_heap_probe([=] { record_sample(Event::Gauge::heap_held, device, read(heap)); });
  }

  void record(const Event& event, std::string_view label) noexcept override {
    detail::attempt([&] {
      if (event.kind == Event::Kind::failure) sample_now();
      Event own = event;
      own.label = label_number(label);
      // The heap's ids of streams are not the numbers that WorkCount gives.
      if (own.stream != 0) own.stream |= std::uint64_t{1} << 20U;
      record_here(std::move(own));
    });
  }

  void count_heap_calls(int change) noexcept override { heap_call_depth += change; }
};

}  // namespace

bool is_heap_calling() noexcept { return heap_call_depth != 0; }

}  // namespace plimsoll::inject

plimsoll::detail::TracerLink* plimsoll_tracer_link(const char* version) noexcept {
  static plimsoll::inject::LibraryLink link;
  if (plimsoll::inject::run_settings().trace_path.empty()) return nullptr;
  return std::string_view{version} == PLIMSOLL_VERSION ? &link : nullptr;
}
