// Level Zero's memory. The driver does all the allocating, and a block outlives its context there.

#include "tracer/hooks/level_zero/hooks.hpp"
#include "tracer/memory/budget_policy.hpp"

namespace plimsoll::tracer::level_zero {
namespace {

struct Blocks : BlockTable {};
constexpr auto* block_table = never_destroyed<Blocks>;

template <class Test>
bool has_extension(const Description* request, Test test) noexcept {
  while (request != nullptr && (request = request->next) != nullptr) {
    if (test(request->type)) return true;
  }
  return false;
}

Outcome outcome_of_call(Status status, TracedBlock& block, void* const* made) noexcept {
  if (status == success) block.address = detail::address_of(*made);
  if (status == success) return Outcome::served;
  const bool is_short =
      status == out_of_device_memory || status == out_of_host_memory || status == unsupported_size;
  return is_short ? Outcome::refused_by_driver : Outcome::passed_on;
}

/// The block's address or handle is at `made` once the call has succeeded.
Status take_block(const Next& next, Handle device, const Description* request, void** made, TracedBlock block,
                  const std::function<Status()>& on_host = {}) {
  // Imported memory is another's.
  if (made == nullptr || block.bytes == 0 ||
      has_extension(request, [](int type) { return type == type_import; }))
    return next();
  const BudgetedDevice* const found = find_device(device);
  if (found == nullptr) return next();
  block.device = *found;
  const auto call = [&] { return outcome_of_call(next(), block, made); };
  const auto try_host = [&] { return outcome_of_call(on_host(), block, made); };
  // The thread may hold a SYCL queue's lock, which a sample of the heaps would take.
  const Outcome outcome = serve(
      block_table(), block, [&] { return take_from_driver(block, std::cref(call)); },
      on_host ? std::cref(try_host) : Attempt{}, sample_without_heaps);
  if (outcome == Outcome::served) return success;
  if (outcome != Outcome::refused_by_budget) return next.result();
  *made = nullptr;
  return out_of_device_memory;
}

Status take_usm(const Next& next, MemoryKind kind, Handle context, const Description* request, Size bytes,
                Size alignment, Handle device, void** made) {
  // Host memory may not do what another extension asks, such as to be exported.
  const bool can_overflow = request != nullptr && !has_extension(request, [](int type) {
                              return type != type_relaxed_limits && type != type_early_relaxed_limits;
                            });
  const std::function<Status()> on_host = [&] {
    const HostRequest for_host{{type_host_request, request->next}};
    return real::allocate_on_host(context, &for_host, bytes, alignment, made);
  };
  return take_block(next, device, request, made, {.bytes = bytes, .alignment = alignment, .kind = kind},
                    can_overflow ? on_host : nullptr);
}

Status take_page(const Next& next, Handle /*context*/, Handle device, PageRequest* request, Handle* made) {
  if (request == nullptr) return next();
  return take_block(next, device, &request->head, made,
                    {.name_kind = NameKind::object,
                     .bytes = request->bytes,
                     .kind = (request->flags & page_on_host) != 0 ? MemoryKind::pinned : MemoryKind::device,
                     .source = Event::Source::mapped});
}

/// The block's name comes last.
template <NameKind Kind, class... Before>
struct Free {
  static Status call(Status (*target)(Before..., void*), Before... before, void* name) {
    if (!is_traced()) return target(before..., name);
    const SharedBlock block = block_table().begin_free({Kind, detail::address_of(name)});
    const Status status = target(before..., name);
    block_table().end_free(block, status == success);
    return status;
  }
};

}  // namespace

PLIMSOLL_ZE_HOOK(zeMemAllocDevice, [](const Next& next, Handle context, const Description* request,
                                      Size bytes, Size alignment, Handle device, void** made) {
  return device == nullptr
             ? next()
             : take_usm(next, MemoryKind::device, context, request, bytes, alignment, device, made);
});
PLIMSOLL_ZE_HOOK(zeMemAllocShared, [](const Next& next, Handle context, const Description* request,
                                      const Description* /*for_host*/, Size bytes, Size alignment,
                                      Handle device, void** made) {
  return take_usm(next, MemoryKind::managed, context, request, bytes, alignment, device, made);
});
PLIMSOLL_ZE_HOOK(zeMemAllocHost, [](const Next& next, Handle /*context*/, const Description* request,
                                    Size bytes, Size alignment, void** made) {
  return take_block(next, nullptr, request, made,
                    {.bytes = bytes, .alignment = alignment, .kind = MemoryKind::pinned});
});
PLIMSOLL_ZE_HOOK(zeMemFree, Free<NameKind::pointer, Handle>::call);
PLIMSOLL_ZE_HOOK(zeMemFreeExt, Free<NameKind::pointer, Handle, const void*>::call);
PLIMSOLL_ZE_HOOK(zePhysicalMemCreate, take_page);
PLIMSOLL_ZE_HOOK(zePhysicalMemDestroy, Free<NameKind::object, Handle>::call);
PLIMSOLL_ZE_HOOK(zeImageCreate, [](const Next& next, Handle, Handle, const void*, Handle*) {
  note_outside_budget("Level Zero's images");
  return next();
});
// It is hooked only so that the tracer can call it: see function_for_tracer.
PLIMSOLL_ZE_HOOK(zeMemGetAllocProperties,
                 [](const Next& next, Handle, const void*, BlockProperties*, Handle*) { return next(); });

}  // namespace plimsoll::tracer::level_zero
