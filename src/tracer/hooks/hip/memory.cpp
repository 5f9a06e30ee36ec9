// HIP's memory. The runtime does all the allocating, and a budget is kept by refusal.

#include <climits>
#include <cstring>

#include "support/abi/card.hpp"
#include "tracer/hooks/hip/hooks.hpp"
#include "tracer/memory/status_calls.hpp"

namespace plimsoll::tracer::hip {
namespace {

using Source = Event::Source;

/// The thread may be the program's.
std::optional<MemoryFigures> read_device(int ordinal) {
  const HiddenCalls hidden{tracker().api};
  int before = 0;
  if (real::get_device(&before) != cu::success || real::set_device(ordinal) != cu::success)
    return std::nullopt;
  const auto figures = tracker().read_memory();
  real::set_device(before);
  return figures;
}

/// The library has the budget as its ceiling, and takes shares of the real card.
std::optional<std::size_t> total_under_budget(const Next& next, int ordinal) {
  std::size_t total_bytes = 0;
  if (next.is_from_plimsoll() || !run_settings().has_budget() ||
      real::device_total(&total_bytes, ordinal) != cu::success) {
    return std::nullopt;
  }
  const BudgetCounter* budget =
      BudgetCounter::of_card(card_of(ordinal), total_bytes, [&]() -> std::optional<std::size_t> {
        const auto figures = read_device(ordinal);
        return figures ? std::optional{figures->free_bytes} : std::nullopt;
      });
  if (budget == nullptr) return std::nullopt;
  budget->correct(nullptr, &total_bytes);
  return total_bytes;
}

/// The total is `Offset` bytes into the answer.
template <std::size_t Offset, class Answer>
Status answer_total(const Next& next, Answer* answer, int ordinal) {
  const Status status = next();
  if (const auto bytes = status == cu::success ? total_under_budget(next, ordinal) : std::nullopt)
    std::memcpy(reinterpret_cast<char*>(answer) + Offset, &*bytes, sizeof *bytes);
  return status;
}

/// Where hipDeviceProp_t has totalGlobalMem, before ROCm 6 and since.
constexpr std::size_t early_total_offset = 256;
constexpr std::size_t total_offset = 288;
constexpr int attribute_total_memory = 84;

Status answer_attribute(const Next& next, int* value, int which, int ordinal) {
  const Status status = next();
  if (status != cu::success || which != attribute_total_memory) return status;
  if (const auto bytes = total_under_budget(next, ordinal); bytes && *bytes <= INT_MAX)
    *value = static_cast<int>(*bytes);
  return status;
}

template <class... Parameters>
Status allocate_uncounted(const Next& next, Parameters... /*arguments*/) {
  note_outside_budget("HIP's arrays and hipMalloc3D");
  return next();
}

/// This stands for hipExtent.
using Volume = std::array<std::size_t, 3>;

/// Returns nothing if the thread has no device.
std::optional<BudgetedDevice> current_device() {
  const auto device = tracker().current_device();
  return device ? std::optional{tracker().with_budget(*device)} : std::nullopt;
}

/// Programs read the error from hipGetLastError too, and only the runtime can set that.
Status refuse_as_runtime() {
  void* never = nullptr;
  real::allocate(&never, std::size_t{1} << 62U);
  return cu::out_of_memory;
}

/// The block's address is at `made` once the call has succeeded.
Status take(const Next& next, void* const* made, TracedBlock block) {
  const auto device = current_device();
  if (!device || made == nullptr || block.bytes == 0) return next();
  block.device = *device;
  block.context = tracker().api.current_context();
  const Outcome outcome = serve_from_driver(blocks(), block, next, made);
  return outcome == Outcome::refused_by_budget ? refuse_as_runtime() : status_of(outcome, next);
}

/// hipFree and hipHostFree wait for the block's device.
Status free_and_wait(const Next& next, void* pointer) {
  return free_block(blocks(), pointer_name(pointer), 0, [&](const TracedBlock* block) {
    return block != nullptr ? tracker().wait_for_context(next, block->context) : next();
  });
}

Status free_in_order(const Next& next, void* pointer, cu::Handle handle) {
  const std::uint64_t stream = tracker().stream_number(tracker().stream_of(next, handle));
  return free_block(blocks(), pointer_name(pointer), stream,
                    [&](const TracedBlock* /*block*/) { return next(); });
}

template <MemoryKind Kind, class... Rest>
Status allocate(const Next& next, void** made, std::size_t bytes, Rest... /*rest*/) {
  if (made != nullptr) *made = nullptr;
  return take(next, made, {.bytes = bytes, .kind = Kind});
}

/// The pitch is known only afterwards, so it is charged as AMD's devices round it.
template <class... Rest>
Status allocate_rows(const Next& next, void** made, std::size_t* /*pitch*/, std::size_t width_bytes,
                     std::size_t height, Rest... /*rest*/) {
  constexpr std::size_t pitch_alignment = 256;
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(detail::round_up(width_bytes, pitch_alignment), height, &bytes)) return next();
  return allocate<MemoryKind::device>(next, made, bytes);
}

template <class... Pool>
struct InOrder {
  static Status allocate(const Next& next, void** made, std::size_t bytes, Pool... /*pool*/,
                         cu::Handle handle) {
    cu::Handle stream = tracker().stream_of(next, handle);
    if (tracker().is_capturing(stream)) {
      note_outside_budget("the memory that HIP's graphs allocate");
      return next();
    }
    return take(next, made,
                {.bytes = bytes, .source = Source::pooled, .stream = tracker().stream_number(stream)});
  }
};

}  // namespace

std::string card_of(int ordinal) {
  const HiddenCalls hidden{tracker().api};
  std::array<char, 64> address{};
  real::pci_address(address.data(), static_cast<int>(address.size()) - 1, ordinal);
  return address[0] != 0 ? detail::card_with_uuid(detail::uuid_from_pci_address(address.data()))
                         : "hip:" + std::to_string(ordinal);
}

void start_sampling(TracedDevice device) {
  add_probe([device] {
    if (const auto figures = read_device(device.ordinal))
      record_sample(Event::Gauge::device_used, device.number, figures->total_bytes - figures->free_bytes);
    if (TotalBudget* total = tracker().with_budget(device).budget->total()) {
      total->sample_whole_card([&] {
        const auto figures = read_device(device.ordinal);
        return figures ? std::optional{figures->free_bytes} : std::nullopt;
      });
    }
  });
}

PLIMSOLL_HIP_HOOK(hipMalloc, allocate<MemoryKind::device>);
PLIMSOLL_HIP_HOOK(hipExtMallocWithFlags, allocate<MemoryKind::device, unsigned>);
PLIMSOLL_HIP_HOOK(hipMallocManaged, allocate<MemoryKind::managed, unsigned>);
PLIMSOLL_HIP_HOOK(hipMallocPitch, allocate_rows<>);
PLIMSOLL_HIP_HOOK(hipMemAllocPitch, allocate_rows<unsigned>);
PLIMSOLL_HIP_HOOK(hipFree, free_and_wait);

PLIMSOLL_HIP_HOOK(hipHostMalloc, allocate<MemoryKind::pinned, unsigned>);
PLIMSOLL_HIP_HOOK(hipHostAlloc, allocate<MemoryKind::pinned, unsigned>);
PLIMSOLL_HIP_HOOK(hipMallocHost, allocate<MemoryKind::pinned>);
PLIMSOLL_HIP_HOOK(hipMemAllocHost, allocate<MemoryKind::pinned>);
PLIMSOLL_HIP_HOOK(hipHostFree, free_and_wait);
PLIMSOLL_HIP_HOOK(hipFreeHost, free_and_wait);
PLIMSOLL_HIP_HOOK(hipHostRegister, [](const Next& next, void* memory, std::size_t bytes, unsigned) {
  return take(next, &memory,
              {.name_kind = NameKind::registered,
               .bytes = bytes,
               .kind = MemoryKind::pinned,
               .source = Source::registered});
});
PLIMSOLL_HIP_HOOK(hipHostUnregister, free_in_driver<blocks, NameKind::registered>);

PLIMSOLL_HIP_HOOK(hipMallocAsync, InOrder<>::allocate);
PLIMSOLL_HIP_HOOK(hipMallocFromPoolAsync, InOrder<cu::Handle>::allocate);
PLIMSOLL_HIP_HOOK(hipFreeAsync, free_in_order);

// The properties' layout depends on the release, so a page is taken to be on the thread's device.
PLIMSOLL_HIP_HOOK(hipMemCreate, [](const Next& next, cu::Handle* made, std::size_t bytes, const void*,
                                   std::uint64_t) {
  return take(next, made, {.name_kind = NameKind::page, .bytes = bytes, .source = Source::mapped});
});
PLIMSOLL_HIP_HOOK(hipMemRelease, [](const Next& next, cu::Handle handle) {
  return drop_pages(blocks(), next, NameKind::page, {address_in(handle), 1});
});
PLIMSOLL_HIP_HOOK(hipMemMap, [](const Next& next, void* place, std::size_t, std::size_t, cu::Handle handle,
                                std::uint64_t) {
  const Status status = next();
  if (status == cu::success) {
    blocks().add_page_reference({NameKind::mapping, address_in(place)},
                                blocks().find({NameKind::page, address_in(handle)}).block);
  }
  return status;
});
PLIMSOLL_HIP_HOOK(hipMemUnmap, [](const Next& next, void* place, std::size_t bytes) {
  return drop_pages(blocks(), next, NameKind::mapping, {address_in(place), bytes});
});

PLIMSOLL_HIP_HOOK(hipMemGetInfo, [](const Next& next, std::size_t* free_bytes, std::size_t* total_bytes) {
  const Status status = next();
  const auto device = status == cu::success ? current_device() : std::nullopt;
  if (device) device->budget->correct(free_bytes, total_bytes);
  return status;
});
PLIMSOLL_HIP_HOOK(hipDeviceTotalMem, answer_total<0, std::size_t>);
PLIMSOLL_HIP_HOOK(hipDeviceGetAttribute, answer_attribute);
// Each release of the header declares only some of these.
PLIMSOLL_HOOK(library, hipGetDeviceProperties, "", 0, false, answer_total<early_total_offset, void>);
PLIMSOLL_HOOK(library, hipGetDevicePropertiesR0000, "", 0, false, answer_total<early_total_offset, void>);
PLIMSOLL_HOOK(library, hipGetDevicePropertiesR0600, "", 0, false, answer_total<total_offset, void>);

PLIMSOLL_HIP_HOOK(hipMalloc3D, allocate_uncounted<void*, Volume>);
PLIMSOLL_HIP_HOOK(hipMallocArray,
                  allocate_uncounted<cu::Handle*, const void*, std::size_t, std::size_t, unsigned>);
PLIMSOLL_HIP_HOOK(hipMalloc3DArray, allocate_uncounted<cu::Handle*, const void*, Volume, unsigned>);
PLIMSOLL_HIP_HOOK(hipArrayCreate, allocate_uncounted<cu::Handle*, const void*>);
PLIMSOLL_HIP_HOOK(hipArray3DCreate, allocate_uncounted<cu::Handle*, const void*>);

}  // namespace plimsoll::tracer::hip
