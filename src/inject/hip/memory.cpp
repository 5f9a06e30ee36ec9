// HIP's memory. The runtime does all the allocating, and a budget is kept by refusal.

#include <plimsoll/memory.hpp>

#include "inject/cuda/block_record.hpp"
#include "inject/hip/hooks.hpp"
#include "inject/ledger.hpp"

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

void sample_use(TracedDevice device) {
  // The last sample is taken on a thread of the program.
  const Unnoticed unnoticed{tracker().vendor};
  int before = 0;
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  if (real::get_device(&before) != cu::success || real::set_device(device.ordinal) != cu::success) return;
  if (real::memory_info(&free_bytes, &total_bytes) == cu::success) {
    record_sample(Event::Gauge::device_used, device.number, total_bytes - free_bytes);
  }
  real::set_device(before);
}

/// For the thread's device.
Ledger& ledger_of(TracedDevice device) {
  const std::lock_guard lock{blocks().mutex};
  Ledger*& ledger = blocks().ledgers[device.ordinal];
  if (ledger == nullptr) {
    const Unnoticed unnoticed{tracker().vendor};
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    real::memory_info(&free_bytes, &total_bytes);
    ledger = &Ledger::of_device(device.number, total_bytes, free_bytes);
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
    record.write_allocation();
    taken->record = record;
    const std::lock_guard lock{blocks().mutex};
    blocks().taken[key_of(request.source, *made)] = std::move(taken);
  } else if (status == cu::out_of_memory) {
    record.write_refusal(is_granted ? Event::Refuser::driver : Event::Refuser::budget);
  }
  return status;
}

Status give_up(const Next& next, const void* address, Source source, std::uint64_t stream = 0) {
  std::unique_lock lock{blocks().mutex};
  const auto entry = blocks().taken.extract(key_of(source, address));
  lock.unlock();
  if (!entry) return next();
  if (source != Source::mapped) {
    entry.mapped()->record.stream = stream;
    entry.mapped()->write_free(false);
  }
  return source == Source::plain ? tracker().wait_for_context(next, entry.mapped()->context) : next();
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
    if (tracker().is_capturing(stream)) return next();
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
  const Ledger& ledger = ledger_of(*device);
  if (free_bytes != nullptr) *free_bytes = std::min(*free_bytes, ledger.free_bytes());
  if (total_bytes != nullptr) *total_bytes = std::min(*total_bytes, ledger.limit_bytes().value_or(SIZE_MAX));
  return status;
});

}  // namespace plimsoll::inject::hip
