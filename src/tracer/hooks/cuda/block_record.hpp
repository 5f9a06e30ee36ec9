#pragma once

#include <plimsoll/memory.hpp>
#include <utility>

#include "support/abi/cuda_abi.hpp"
#include "tracer/tracer.hpp"

namespace plimsoll::inject::cuda {

/// What a table of CUDA's or HIP's blocks is ordered by. Any call that frees linear memory takes all of it.
/// Handles and registered memory are apart, as they may have the same number as other memory.
using BlockKey = std::pair<Event::Source, detail::Address>;

inline BlockKey key_of(detail::Address address, Event::Source source) noexcept {
  return {source == Event::Source::pooled ? Event::Source::plain : source, address};
}

/// Whether a block is still live after a free with this result. At exit the driver may have gone first.
constexpr bool is_refusal_to_free(detail::cu::Result result) noexcept {
  return result != detail::cu::success && result != detail::cu::deinitialized;
}

/// What the trace says of a block of CUDA's or HIP's.
struct BlockRecord {
  std::uint64_t device = 0;
  std::uint64_t stream = 0;
  detail::Address address = 0;
  std::size_t bytes = 0;
  MemoryKind kind = MemoryKind::device;
  Event::Source source = Event::Source::plain;
  bool is_on_host = false;
  /// Nothing is written without it. The pages of a heap that the program links are only charged.
  bool is_recorded = false;

  void write_allocation() const;
  /// It must come before the allocation of the next block at this address.
  void write_free(bool goes_with_context = false) const;
  void write_refusal(Event::Refuser refuser) const;
};

}  // namespace plimsoll::inject::cuda
