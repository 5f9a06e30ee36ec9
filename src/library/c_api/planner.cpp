#include <plimsoll/planner.h>

#include <plimsoll/planner.hpp>

#include "library/c_api/boundary.hpp"

using namespace plimsoll::c_api;

using plimsoll::Plan;
using plimsoll::PlanBuffer;
using plimsoll::PlanOptions;
using plimsoll::PlanProgress;

namespace {

std::vector<PlanBuffer> plan_buffers_of(const plimsoll_plan_buffer* buffers, std::size_t count) {
  if (count == 0) return {};
  // The caller's release decides how far apart the elements are.
  const std::size_t stride = required(buffers, "buffers").struct_size;
  std::vector<PlanBuffer> ours;
  for (std::size_t index = 0; index < count; ++index) {
    const auto theirs = read_struct(reinterpret_cast<const plimsoll_plan_buffer*>(
        reinterpret_cast<const char*>(buffers) + (index * stride)));
    PlanBuffer& buffer = ours.emplace_back();
    buffer = {{theirs.lifetime.lower, theirs.lifetime.upper},
              theirs.bytes,
              std::max<std::size_t>(theirs.alignment, 1)};
    if (theirs.pinned_offset != nullptr) buffer.pinned_offset = *theirs.pinned_offset;
    for (std::size_t gap = 0; gap < theirs.gap_count; ++gap) {
      const plimsoll_time_span span = (&required(theirs.gaps, "gaps"))[gap];
      buffer.gaps.push_back({span.lower, span.upper});
    }
  }
  return ours;
}

template <class Number>
std::optional<Number> unless_zero(Number number) {
  return number == 0 ? std::nullopt : std::optional{number};
}

PlanOptions plan_options_of(const plimsoll_plan_options& theirs) {
  PlanOptions ours{
      .capacity_bytes = unless_zero(theirs.capacity_bytes),
      .work_limit = unless_zero(theirs.work_limit),
      .seed = theirs.seed,
      .thread_count = static_cast<unsigned>(std::min<std::size_t>(theirs.thread_count, UINT16_MAX))};
  if (theirs.time_limit_ns != 0) {
    ours.time_limit = std::chrono::nanoseconds{std::min<std::uint64_t>(theirs.time_limit_ns, INT64_MAX)};
  }
  if (theirs.progress != nullptr) {
    ours.progress = [theirs](const PlanProgress& now) {
      return theirs.progress(now.peak_bytes, now.lower_bound_bytes, now.fraction, theirs.user_data) != 0;
    };
  }
  return ours;
}

plimsoll_plan_fit fit_of(const Plan& plan) noexcept {
  if (!plan.fits) return PLIMSOLL_PLAN_UNDECIDED;
  return *plan.fits ? PLIMSOLL_PLAN_FITS : PLIMSOLL_PLAN_CANNOT_FIT;
}

}  // namespace

plimsoll_status plimsoll_make_plan(const plimsoll_plan_buffer* buffers, size_t count,
                                   const plimsoll_plan_options* options, size_t* offsets,
                                   size_t* tightest_buffers, plimsoll_plan* plan) {
  return guarded([&] {
    shared_bytes(required(plan, "plan"));
    if (count != 0) required(offsets, "offsets");
    const plimsoll::Plan ours =
        plimsoll::make_plan(plan_buffers_of(buffers, count), plan_options_of(read_struct(options)));
    std::ranges::copy(ours.offsets, offsets);
    if (tightest_buffers != nullptr) std::ranges::copy(ours.tightest_buffers, tightest_buffers);
    write_struct(
        plimsoll_plan{0, ours.peak_bytes, ours.lower_bound_bytes, fit_of(ours), ours.is_optimal() ? 1 : 0,
                      ours.tightest_moment, ours.tightest_buffers.size(), ours.work_done},
        *plan);
  });
}

plimsoll_status plimsoll_check_plan(const plimsoll_plan_buffer* buffers, size_t count, const size_t* offsets,
                                    size_t capacity_bytes) {
  return guarded([&] {
    if (count != 0) required(offsets, "offsets");
    const auto flaw = plimsoll::check_plan(plan_buffers_of(buffers, count), {offsets, offsets + count},
                                           unless_zero(capacity_bytes));
    if (flaw) throw plimsoll::Error{plimsoll::ErrorCode::invalid_argument, *flaw};
  });
}
