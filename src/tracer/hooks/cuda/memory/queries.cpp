// What a program asks about memory, where the driver's answer would be wrong under a budget.

#include <algorithm>
#include <array>
#include <cstring>

#include "support/abi/cuda_abi.hpp"
#include "tracer/hooks/cuda/memory/context_tools.hpp"
#include "tracer/hooks/cuda/memory/device_memory.hpp"
#include "tracer/hooks/cuda/memory/linked_blocks.hpp"
#include "tracer/hooks/cuda/memory/nvml.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"
#include "tracer/hooks/cuda/paging/pagers.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// The driver counts its own from one.
constexpr std::uint64_t first_heap_buffer_id = std::uint64_t{1} << 48U;
constexpr std::uint64_t first_linked_buffer_id = std::uint64_t{1} << 56U;
/// No allocation is ever here, so the driver answers for it as for one that has been freed.
constexpr cu::Pointer unused_address = 512;

Status answer_free_memory(const Next& next, std::size_t* free_bytes, std::size_t* total_bytes) {
  const Status status = next();
  if (status != cu::success || !run_settings().manages_memory()) return status;
  DeviceMemory* memory = DeviceMemory::current();
  if (memory == nullptr) return status;
  // A heap that asks holds its locks, and wants to know how much more it can take.
  if (!is_heap_calling()) pools::recount(*memory);
  const std::size_t cached_bytes = is_heap_calling() ? 0 : memory->cached_bytes();
  memory->budget().correct(free_bytes, total_bytes);
  if (free_bytes != nullptr) *free_bytes += cached_bytes;
  return status;
}

/// The runtime asks about every device before it makes a context, and none is made for it here.
Status answer_total_memory(const Next& next, std::size_t* total_bytes, cu::Device ordinal) {
  const Status status = next();
  // The library has the budget as its ceiling, and takes shares of the real card.
  if (status != cu::success || next.is_from_plimsoll()) return status;
  const BudgetCounter* budget =
      BudgetCounter::of_card(card_of(ordinal), *total_bytes, [&]() -> std::optional<std::size_t> {
        cu::Handle context = active_primary_context(ordinal);
        if (context == nullptr) return free_bytes_without_context(ordinal);
        const HiddenCalls hidden{tracker().api};
        const InContext inside{context};
        const auto figures = tracker().read_memory();
        return figures ? std::optional{figures->free_bytes} : std::nullopt;
      });
  if (budget != nullptr) budget->correct(nullptr, total_bytes);
  return status;
}

Status answer_range(const Next& next, cu::Pointer* start, std::size_t* bytes, cu::Pointer address) {
  const auto block = heap_block_at(address);
  if (!block && is_heap_address(address)) return cu::not_found;
  const auto linked = block ? std::nullopt : linked_blocks::around(next, address);
  if (!block && !linked) return next();
  if (start != nullptr) *start = block ? block->address : linked->range.address;
  if (bytes != nullptr) *bytes = block ? block->bytes : linked->range.bytes;
  return cu::success;
}

/// One question about a pointer, and the place of its answer.
struct PointerQuestion {
  int which = 0;
  void* answer = nullptr;

  void answer_if(int attribute, auto value) const {
    if (which == attribute) std::memcpy(answer, static_cast<const void*>(&value), sizeof value);
  }
  /// The driver calls pages on the host host memory, whereupon a program would read them with the CPU.
  void answer_as_device(cu::Device ordinal) const {
    answer_if(cu::pointer_memory_type, cu::memory_type_device);
    answer_if(cu::pointer_device_ordinal, ordinal);
    answer_if(cu::pointer_on_host, Address{0});
  }
};

/// The driver has described one page of the heap that holds the block.
void describe_heap_block(PointerQuestion question, detail::Range block, std::uint64_t id,
                         bool synchronizes_copies, bool can_be_exported) {
  const Address first_page = detail::round_down(block.address, cu::page_bytes);
  question.answer_if(cu::pointer_range_start, block.address);
  question.answer_if(cu::pointer_range_size, block.bytes);
  question.answer_if(cu::pointer_mapping_start, first_page);
  question.answer_if(cu::pointer_mapping_size, detail::round_up(block.end(), cu::page_bytes) - first_page);
  question.answer_if(cu::pointer_buffer_id, id);
  question.answer_if(cu::pointer_physical_id, id);
  // These differ only in their lowest byte, and the driver has filled as many as it always does.
  question.answer_if(cu::pointer_synchronizes_copies, synchronizes_copies);
  question.answer_if(cu::pointer_has_legacy_ipc, can_be_exported);
  // A program that finds a type of handle would export one page in place of the block.
  question.answer_if(cu::pointer_handle_types, std::uint8_t{0});
}

/// A program may ask the others before each launch, and they are the same for a page as for a block.
bool concerns_block(int which) {
  constexpr std::array of_page{cu::pointer_memory_type, cu::pointer_on_device, cu::pointer_on_host,
                               cu::pointer_is_managed, cu::pointer_device_ordinal};
  return std::ranges::find(of_page, which) == of_page.end();
}

void correct_attribute(PointerQuestion question, const pagers::PagedBlock& block) {
  question.answer_as_device(block.ordinal);
  if (!concerns_block(question.which)) return;
  if (question.which == cu::pointer_context)
    question.answer_if(question.which, active_primary_context(block.ordinal));
  const auto [serial, synchronizes_copies] = linked_blocks::marks_of(block.range.address);
  describe_heap_block(question, block.range, first_linked_buffer_id + serial, synchronizes_copies,
                      linked_blocks_of_run() != nullptr);
}

/// The block is the heap's, or has overflowed.
void correct_attribute(PointerQuestion question, TracedBlock& block) {
  if (block.heap != nullptr) {
    question.answer_if(cu::pointer_context, block.context);
    describe_heap_block(question, {block.address, block.bytes}, first_heap_buffer_id + block.id,
                        std::atomic_ref{block.synchronizes_copies}.load(), !block.is_imported);
  }
  if (block.is_on_host() || (block.is_heap_block() && block.heap->pages()))
    question.answer_as_device(block.device.ordinal);
}

Status describe_freed(unsigned count, int* which, void** answers, cu::Pointer address) {
  const Status status = real::pointer_attributes(count, which, answers, unused_address);
  for (unsigned index = 0; index < count && status == cu::success; ++index) {
    // The driver takes an address that it does not know for one of the host's.
    if (which[index] == cu::pointer_on_host) std::memcpy(answers[index], &address, sizeof address);
  }
  return status;
}

/// `answer_for_freed` takes the driver's place for an address of the heap that is in no block.
Status answer_attributes(const Next& next, unsigned count, const int* which, void* const* answers,
                         cu::Pointer address, const std::function<Status()>& answer_for_freed) {
  SharedBlock block = heap_block_at(address);
  if (!block && is_heap_address(address)) return answer_for_freed();
  if (which != nullptr && std::find(which, which + count, cu::pointer_peer_tokens) != which + count)
    pagers::pin({address, 1});
  std::optional<pagers::PagedBlock> linked;
  if (!block && which != nullptr && !next.is_from_plimsoll()) {
    linked = std::any_of(which, which + count, concerns_block) ? linked_blocks::around(next, address)
                                                               : pagers::block_around(address);
  }
  if (!block && run_settings().overflows) block = blocks().containing({NameKind::mapping, address});
  const Status status = next();
  for (unsigned index = 0; index < count && status == cu::success; ++index) {
    if (linked) {
      correct_attribute({which[index], answers[index]}, *linked);
    } else if (block && block->kind == MemoryKind::device) {
      correct_attribute({which[index], answers[index]}, *block);
    }
  }
  return status;
}

/// Libraries set this on memory that they give to a network card. The driver refuses it for mapped pages.
Status set_attribute(const Next& next, const void* value, int which, cu::Pointer address) {
  if (which == cu::pointer_synchronizes_copies && value != nullptr &&
      *static_cast<const std::uint8_t*>(value) != 0)
    pagers::pin({address, 1});
  const auto block = heap_block_at(address);
  if (!block && is_heap_address(address)) return cu::invalid_value;
  const auto linked = block ? std::nullopt : linked_blocks::around(next, address);
  if (!block && !linked) return next();
  if (which != cu::pointer_synchronizes_copies || value == nullptr) return cu::invalid_value;
  const bool is_set = *static_cast<const std::uint8_t*>(value) != 0;
  if (block) {
    std::atomic_ref{block->synchronizes_copies} = is_set;
  } else {
    linked_blocks::set_synchronizes_copies(linked->range.address, is_set);
  }
  return cu::success;
}

}  // namespace

PLIMSOLL_CUDA_HOOK(cuMemGetInfo, _v2, 3020, answer_free_memory);
PLIMSOLL_CUDA_HOOK(cuDeviceTotalMem, _v2, 3020, answer_total_memory);
PLIMSOLL_CUDA_HOOK(cuMemGetAddressRange, _v2, 3020, answer_range);
PLIMSOLL_CUDA_HOOK(cuPointerGetAttribute, , 4000,
                   [](const Next& next, void* answer, int which, cu::Pointer address) {
                     return answer_attributes(next, 1, &which, &answer, address,
                                              [] { return cu::invalid_value; });
                   });
PLIMSOLL_CUDA_HOOK(cuPointerGetAttributes, , 7000,
                   [](const Next& next, unsigned count, int* which, void** answers, cu::Pointer address) {
                     return answer_attributes(next, count, which, answers, address,
                                              [&] { return describe_freed(count, which, answers, address); });
                   });
PLIMSOLL_CUDA_HOOK(cuPointerSetAttribute, , 6000, set_attribute);

}  // namespace plimsoll::tracer::cuda
