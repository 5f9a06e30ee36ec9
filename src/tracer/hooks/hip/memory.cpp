// HIP's memory. The runtime does all the allocating, and a budget is kept by refusal.

#include <climits>
#include <cstring>
#include <plimsoll/memory.hpp>

#include "support/abi/card.hpp"
#include "tracer/hooks/cuda/block_record.hpp"
#include "tracer/hooks/hip/hooks.hpp"
#include "tracer/memory/ledger.hpp"

namespace plimsoll::inject::hip {
namespace {

using Source = Event::Source;

struct Request {
  std::size_t bytes = 0;
  MemoryKind kind = MemoryKind::device;
  Source source = Source::plain;
  std::uint64_t stream = 0;
};

/// A block or page, which is charged for as long as this lives.
struct Taken {
  Taken() = default;
  Taken(const Taken&) = delete;
  Taken& operator=(const Taken&) = delete;
  ~Taken() { write_free(false); }

  /// Only the first call counts.
  void write_free(bool goes_with_context) {
    record.write_free(goes_with_context);
    record.is_recorded = false;
  }

  cu::Handle context = nullptr;
  cuda::BlockRecord record;
  Ledger::Charge charge;
};

cuda::BlockKey key_of(Source source, const void* address) {
  return cuda::key_of(detail::address_of(address), source);
}

struct Blocks {
  std::mutex mutex;
  std::map<cuda::BlockKey, std::shared_ptr<Taken>> taken;
  /// A page lasts until it is both released and unmapped.
  std::map<detail::Address, std::shared_ptr<Taken>> mapped;
  std::map<int, Ledger*> ledgers;
};

Blocks& blocks() {
  static auto* const instance = new Blocks;
  return *instance;
}

struct Figures {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

/// The thread may be the program's.
std::optional<Figures> read_device(int ordinal) {
  const Unnoticed unnoticed{tracker().vendor};
  int before = 0;
  if (real::get_device(&before) != cu::success || real::set_device(ordinal) != cu::success)
    return std::nullopt;
  Figures figures;
  const Status status = real::memory_info(&figures.free_bytes, &figures.total_bytes);
  real::set_device(before);
  return status == cu::success ? std::optional{figures} : std::nullopt;
}

void sample_use(TracedDevice device) {
  if (const auto figures = read_device(device.ordinal))
    record_sample(Event::Gauge::device_used, device.number, figures->total_bytes - figures->free_bytes);
}

std::string card_of(int ordinal) {
  const Unnoticed unnoticed{tracker().vendor};
  std::array<char, 64> address{};
  real::pci_address(address.data(), static_cast<int>(address.size()) - 1, ordinal);
  return address[0] != 0 ? detail::card_with_uuid(detail::uuid_from_pci_address(address.data()))
                         : "hip:" + std::to_string(ordinal);
}

/// The library has the budget as its ceiling, and takes shares of the real card.
std::optional<std::size_t> budget_to_tell(const Next& next, int ordinal) {
  std::size_t total_bytes = 0;
  if (next.is_from_plimsoll() || run_settings().budget.empty() ||
      real::device_total(&total_bytes, ordinal) != cu::success) {
    return std::nullopt;
  }
  const Ledger* ledger = Ledger::of_card(card_of(ordinal), total_bytes, [&]() -> std::optional<std::size_t> {
    const auto figures = read_device(ordinal);
    return figures ? std::optional{figures->free_bytes} : std::nullopt;
  });
  if (ledger == nullptr) return std::nullopt;
  ledger->correct(nullptr, &total_bytes);
  return total_bytes;
}

/// The total is `Offset` bytes into the answer.
template <std::size_t Offset, class Answer>
Status answer_total(const Next& next, Answer* answer, int ordinal) {
  const Status status = next();
  if (const auto bytes = status == cu::success ? budget_to_tell(next, ordinal) : std::nullopt)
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
  if (const auto bytes = budget_to_tell(next, ordinal); bytes && *bytes <= INT_MAX)
    *value = static_cast<int>(*bytes);
  return status;
}

template <class... Parameters>
Status allocate_uncounted(const Next& next, Parameters... /*arguments*/) {
  note_outside_budget("HIP's arrays and hipMalloc3D");
  return next();
}

/// hipExtent.
using Volume = std::array<std::size_t, 3>;

/// For the thread's device.
Ledger& ledger_of(TracedDevice device) {
  const std::lock_guard lock{blocks().mutex};
  Ledger*& ledger = blocks().ledgers[device.ordinal];
  if (ledger == nullptr) {
    const Unnoticed unnoticed{tracker().vendor};
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    real::memory_info(&free_bytes, &total_bytes);
    ledger = &Ledger::of_device(device.number, card_of(device.ordinal), total_bytes, free_bytes);
    add_probe([device] { sample_use(device); });
  }
  return *ledger;
}

/// Programs read the error from hipGetLastError too, and only the runtime can set that.
Status refuse_as_runtime() {
  void* never = nullptr;
  real::allocate(&never, std::size_t{1} << 62U);
  return cu::out_of_memory;
}

/// The block's address is at `made` once the call has succeeded.
Status take(const Next& next, void* const* made, const Request& request) {
  const auto device = tracker().current_device();
  if (!device || made == nullptr || request.bytes == 0) return next();
  const bool is_on_host = request.kind == MemoryKind::pinned;
  cuda::BlockRecord record{.device = device->number,
                           .stream = request.stream,
                           .bytes = request.bytes,
                           .kind = request.kind,
                           .source = request.source,
                           .is_on_host = is_on_host,
                           .is_recorded = !is_heap_calling()};
  auto taken = std::make_shared<Taken>();
  taken->context = tracker().vendor.current_context();
  if (!is_on_host) taken->charge = ledger_of(*device).charge(request.bytes);
  const bool is_granted = is_on_host || taken->charge;
  const Status status = is_granted ? next() : refuse_as_runtime();

  if (status == cu::success) {
    // A page's handle may be given out again while it is still mapped.
    record.address = detail::address_of(request.source == Source::mapped ? taken.get() : *made);
    taken->record = record;
    {
      const std::lock_guard lock{blocks().mutex};
      auto& place = blocks().taken[key_of(request.source, *made)];
      // The address may have come back before the thread that freed it.
      if (place && request.source != Source::mapped) place->write_free(false);
      place = std::move(taken);
    }
    record.write_allocation();
  } else if (status == cu::out_of_memory) {
    record.write_refusal(is_granted ? Event::Refuser::driver : Event::Refuser::budget);
  }
  return status;
}

Status give_up(const Next& next, const void* address, Source source, std::uint64_t stream = 0) {
  std::unique_lock lock{blocks().mutex};
  const cuda::BlockKey key = key_of(source, address);
  auto entry = blocks().taken.find(key);
  const std::shared_ptr<Taken> taken = entry != blocks().taken.end() ? entry->second : nullptr;
  if (taken && source != Source::mapped) taken->record.stream = stream;
  lock.unlock();
  if (!taken) return next();
  const Status status = source == Source::plain ? tracker().wait_for_context(next, taken->context) : next();
  if (cuda::is_refusal_to_free(status)) return status;
  lock.lock();
  if (source != Source::mapped) taken->write_free(false);
  entry = blocks().taken.find(key);
  if (entry != blocks().taken.end() && entry->second == taken) blocks().taken.erase(entry);
  return status;
}

template <MemoryKind Kind, class... Rest>
Status allocate(const Next& next, void** made, std::size_t bytes, Rest... /*rest*/) {
  if (made != nullptr) *made = nullptr;
  return take(next, made, {bytes, Kind});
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
    return take(next, made, {bytes, MemoryKind::device, Source::pooled, tracker().stream_number(stream)});
  }
};

template <Source From>
Status free_block(const Next& next, void* address) {
  return give_up(next, address, From);
}

}  // namespace

void forget_blocks(cu::Handle context) {
  const std::lock_guard lock{blocks().mutex};
  const auto end_if_its = [&](const auto& entry) {
    const bool is_its = entry.second->context == context;
    if (is_its) entry.second->write_free(true);
    return is_its;
  };
  std::erase_if(blocks().taken, end_if_its);
  std::erase_if(blocks().mapped, end_if_its);
}

PLIMSOLL_HIP_HOOK(hipMalloc, allocate<MemoryKind::device>);
PLIMSOLL_HIP_HOOK(hipExtMallocWithFlags, allocate<MemoryKind::device, unsigned>);
PLIMSOLL_HIP_HOOK(hipMallocManaged, allocate<MemoryKind::managed, unsigned>);
PLIMSOLL_HIP_HOOK(hipMallocPitch, allocate_rows<>);
PLIMSOLL_HIP_HOOK(hipMemAllocPitch, allocate_rows<unsigned>);
PLIMSOLL_HIP_HOOK(hipFree, free_block<Source::plain>);

PLIMSOLL_HIP_HOOK(hipHostMalloc, allocate<MemoryKind::pinned, unsigned>);
PLIMSOLL_HIP_HOOK(hipHostAlloc, allocate<MemoryKind::pinned, unsigned>);
PLIMSOLL_HIP_HOOK(hipMallocHost, allocate<MemoryKind::pinned>);
PLIMSOLL_HIP_HOOK(hipMemAllocHost, allocate<MemoryKind::pinned>);
PLIMSOLL_HIP_HOOK(hipHostFree, free_block<Source::plain>);
PLIMSOLL_HIP_HOOK(hipFreeHost, free_block<Source::plain>);
PLIMSOLL_HIP_HOOK(hipHostRegister, [](const Next& next, void* memory, std::size_t bytes, unsigned) {
  return take(next, &memory, {bytes, MemoryKind::pinned, Source::registered});
});
PLIMSOLL_HIP_HOOK(hipHostUnregister, free_block<Source::registered>);

PLIMSOLL_HIP_HOOK(hipMallocAsync, InOrder<>::allocate);
PLIMSOLL_HIP_HOOK(hipMallocFromPoolAsync, InOrder<cu::Handle>::allocate);
PLIMSOLL_HIP_HOOK(hipFreeAsync, [](const Next& next, void* address, cu::Handle handle) {
  return give_up(next, address, Source::pooled, tracker().stream_number(tracker().stream_of(next, handle)));
});

// The properties' layout depends on the release, so a page is taken to be on the thread's device.
PLIMSOLL_HIP_HOOK(hipMemCreate,
                  [](const Next& next, cu::Handle* made, std::size_t bytes, const void*, std::uint64_t) {
                    return take(next, made, {bytes, MemoryKind::device, Source::mapped});
                  });
PLIMSOLL_HIP_HOOK(hipMemRelease, free_block<Source::mapped>);
PLIMSOLL_HIP_HOOK(hipMemMap, [](const Next& next, void* place, std::size_t, std::size_t, cu::Handle handle,
                                std::uint64_t) {
  const Status status = next();
  const std::lock_guard lock{blocks().mutex};
  const auto page = blocks().taken.find(key_of(Source::mapped, handle));
  if (status == cu::success && page != blocks().taken.end())
    blocks().mapped[detail::address_of(place)] = page->second;
  return status;
});
PLIMSOLL_HIP_HOOK(hipMemUnmap, [](const Next& next, void* place, std::size_t bytes) {
  const Status status = next();
  const std::lock_guard lock{blocks().mutex};
  auto& mapped = blocks().mapped;
  const detail::Address start = detail::address_of(place);
  if (status == cu::success) mapped.erase(mapped.lower_bound(start), mapped.lower_bound(start + bytes));
  return status;
});

PLIMSOLL_HIP_HOOK(hipMemGetInfo, [](const Next& next, std::size_t* free_bytes, std::size_t* total_bytes) {
  const Status status = next();
  const auto device = status == cu::success ? tracker().current_device() : std::nullopt;
  if (!device) return status;
  ledger_of(*device).correct(free_bytes, total_bytes);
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

}  // namespace plimsoll::inject::hip
