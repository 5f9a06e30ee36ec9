// What a program asks about memory, where the driver's answer would be wrong under a budget.

#include <cstring>

#include "inject/cuda/memory/pages.hpp"
#include "inject/cuda/memory/pools.hpp"

namespace plimsoll::inject::cuda {
namespace {

Status answer_free_memory(const Next& next, std::size_t* free_bytes, std::size_t* total_bytes) {
  const Status status = next();
  const auto device = status == cu::success && !is_heap_calling() ? tracker().current_device() : std::nullopt;
  if (!device) return status;
  Allowance& allowance = Allowance::of(*device);
  const auto budget_bytes = allowance.budget_bytes();
  if (!budget_bytes) return status;
  pools::recount(allowance);
  // The heap's own figure has the card's in it, and its free pages too.
  if (free_bytes != nullptr)
    *free_bytes = std::min(allowance.free_bytes(), allowance.redirects() ? SIZE_MAX : *free_bytes);
  if (total_bytes != nullptr) *total_bytes = std::min(*total_bytes, *budget_bytes);
  return status;
}

Status answer_range(const Next& next, cu::Pointer* start, std::size_t* bytes, cu::Pointer address) {
  const auto block = holdings::redirected_block(address);
  if (!block) return next();
  if (start != nullptr) *start = block->address;
  if (bytes != nullptr) *bytes = block->bytes;
  return cu::success;
}

/// The driver would describe the heap's whole range of addresses. And it calls pages that have overflowed
/// host memory, whereupon a program would read them with the CPU.
Status answer_attributes(const Next& next, unsigned count, const int* which, void* const* answers,
                         cu::Pointer address) {
  const Status status = next();
  if (status != cu::success || (run_settings().budget.empty() && !run_settings().overflows)) return status;
  auto holding = holdings::redirected_block(address);
  if (!holding) holding = page_at(address);
  if (!holding || holding->kind != MemoryKind::device) return status;
  for (unsigned index = 0; index < count; ++index) {
    const auto answer_if = [&](int attribute, auto value) {
      if (which[index] == attribute)
        std::memcpy(answers[index], static_cast<const void*>(&value), sizeof value);
    };
    if (holding->heap != nullptr) {
      answer_if(cu::pointer_context, holding->context);
      answer_if(cu::pointer_range_start, holding->address);
      answer_if(cu::pointer_range_size, holding->bytes);
    }
    if (holding->is_on_host) {
      answer_if(cu::pointer_memory_type, cu::memory_type_device);
      answer_if(cu::pointer_device_ordinal, holding->allowance->device().ordinal);
      answer_if(cu::pointer_on_host, Address{0});
    }
  }
  return status;
}

/// Libraries set an attribute on memory that they are about to give to a network card.
Status prepare_for_rdma(const Next& next, const void* /*value*/, int /*which*/, cu::Pointer address) {
  const Status status = next();
  if (status != cu::success && holdings::redirected_block(address)) {
    notify_once(
        Event::Notice::heap_differs,
        "the program seems to prepare the heap's memory for RDMA, which CUDA refuses: add --legacy-ipc",
        true);
  }
  return status;
}

Status export_plain(const Next& next, cu::IpcHandle* /*made*/, cu::Pointer address) {
  if (holdings::redirected_block(address)) {
    notify_once(
        Event::Notice::heap_differs,
        run_settings().keeps_legacy_ipc
            ? "the program wants to share memory that has overflowed, which CUDA refuses: raise the budget"
            : "the program wants to share the heap's memory through cuIpcGetMemHandle, which CUDA refuses: "
              "add --legacy-ipc",
        true);
  }
  return next();
}

}  // namespace

PLIMSOLL_CUDA_HOOK(cuMemGetInfo, _v2, 3020, answer_free_memory);
PLIMSOLL_CUDA_HOOK(cuMemGetAddressRange, _v2, 3020, answer_range);
PLIMSOLL_CUDA_HOOK(cuPointerGetAttribute, , 4000,
                   [](const Next& next, void* answer, int which, cu::Pointer address) {
                     return answer_attributes(next, 1, &which, &answer, address);
                   });
PLIMSOLL_CUDA_HOOK(cuPointerGetAttributes, , 7000,
                   [](const Next& next, unsigned count, int* which, void** answers, cu::Pointer address) {
                     return answer_attributes(next, count, which, answers, address);
                   });
PLIMSOLL_CUDA_HOOK(cuPointerSetAttribute, , 6000, prepare_for_rdma);
PLIMSOLL_CUDA_HOOK(cuIpcGetMemHandle, , 4010, export_plain);

}  // namespace plimsoll::inject::cuda
