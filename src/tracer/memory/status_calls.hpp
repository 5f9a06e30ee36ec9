#pragma once

#include "support/abi/cuda_abi.hpp"
#include "tracer/interpose/hook.hpp"
#include "tracer/memory/budget_policy.hpp"

/// The budget policy and the block table for calls that return CUDA's status codes, as HIP's do too.
namespace plimsoll::tracer {

constexpr Outcome outcome_of(Status status) noexcept {
  if (status == detail::cu::success) return Outcome::served;
  return status == detail::cu::out_of_memory ? Outcome::refused_by_driver : Outcome::passed_on;
}

inline Status status_of(Outcome outcome, const Next& next) {
  if (outcome == Outcome::passed_on) return next.result();
  return outcome == Outcome::served ? detail::cu::success : detail::cu::out_of_memory;
}

inline Address address_in(Address number) noexcept { return number; }
inline Address address_in(const void* pointer) noexcept { return detail::address_of(pointer); }

/// Makes the program's call, which leaves the block's pointer or handle at `made`.
template <class Result>
Outcome call_driver(const Next& next, const Result* made, TracedBlock& block) {
  const Outcome outcome = outcome_of(next());
  if (outcome == Outcome::served) block.address = address_in(*made);
  return outcome;
}

/// Serves a request that on the device only the program's own call can serve.
template <class Result>
Outcome serve_from_driver(BlockTable& table, TracedBlock& block, const Next& next, const Result* made,
                          const Attempt& on_host = {}) {
  const auto call = [&] { return call_driver(next, made, block); };
  return serve(table, block, [&] { return take_from_driver(block, std::cref(call)); }, on_host);
}

/// At exit the driver may have gone first, and the memory with it.
constexpr bool has_freed(Status status) noexcept {
  return status == detail::cu::success || status == detail::cu::deinitialized;
}

/// Calls `give_back` with the block, or with null if it is unknown. The block ends unless that refuses.
template <class GiveBack>
Status free_block(BlockTable& table, BlockTable::Name name, std::uint64_t stream, const GiveBack& give_back) {
  const SharedBlock block = table.begin_free(name, stream);
  const Status status = give_back(block.get());
  table.end_free(block, has_freed(status));
  return status;
}

/// Frees a block by the program's own call.
template <BlockTable& (*Table)(), NameKind Kind>
Status free_in_driver(const Next& next, void* name) {
  return free_block(Table(), {Kind, address_in(name)}, 0,
                    [&](const TracedBlock* /*block*/) { return next(); });
}

/// Makes a call that releases a page's handle or unmaps a range of addresses.
inline Status drop_pages(BlockTable& table, const Next& next, NameKind kind, detail::Range names) {
  table.drop_page_references(kind, names, [&] { return has_freed(next()); });
  return next.result();
}

}  // namespace plimsoll::tracer
