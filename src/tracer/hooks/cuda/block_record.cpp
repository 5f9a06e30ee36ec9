#include "tracer/hooks/cuda/block_record.hpp"

#include "tracer/memory/ledger.hpp"

namespace plimsoll::inject::cuda {
namespace {

Event request_event(Event::Kind kind, const BlockRecord& block) {
  return {.kind = kind,
          .device = block.device,
          .stream = block.stream,
          .bytes = block.bytes,
          .memory = number_of(block.kind),
          .on_host = block.is_on_host ? 1U : 0U,
          .other = number_of(block.source)};
}

}  // namespace

void BlockRecord::write_allocation() const {
  if (!is_recorded) return;
  Event allocation = request_event(Event::Kind::allocate, *this);
  allocation.address = address;
  record_here(std::move(allocation));
  if (is_on_host && (kind == MemoryKind::device || kind == MemoryKind::managed)) note_overflow(bytes);
}

void BlockRecord::write_free(bool goes_with_context) const {
  if (!is_recorded) return;
  record_here({.kind = Event::Kind::free,
               .device = device,
               .stream = stream,
               .address = address,
               .count = goes_with_context ? 1U : 0U});
}

void BlockRecord::write_refusal(Event::Refuser refuser) const {
  if (!is_recorded) return;
  sample_now();
  Event failure = request_event(Event::Kind::failure, *this);
  failure.count = number_of(refuser);
  record_here(std::move(failure));
}

}  // namespace plimsoll::inject::cuda
