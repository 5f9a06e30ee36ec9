#include "library/heap/refusal.hpp"

#include <fmt/format.h>

#include <plimsoll/size.hpp>
#include <ranges>

#include "support/base/error.hpp"

namespace plimsoll::detail {

namespace {

std::string first_sentence(std::string_view heap, std::string_view action, std::size_t bytes,
                           std::string_view label) {
  return fmt::format("out of memory on {}: cannot {} {}{}", heap, action, format_size(bytes),
                     label.empty() ? "" : " for " + in_quotes(label));
}

}  // namespace

OutOfMemory past_cap(std::string_view heap, std::string_view action, const Request& request,
                     std::size_t budget_bytes, std::size_t cap_bytes) {
  return {{request.live_bytes, budget_bytes, SIZE_MAX},
          fmt::format("{}. The device has a cap of {} on one allocation: split the request",
                      first_sentence(heap, action, request.live_bytes, label_text(request.label)),
                      format_size(cap_bytes))};
}

std::string describe(const Refusal& refusal) {
  const auto [requested_bytes, budget_bytes, needed_bytes] = refusal.shortage;
  const Statistics& now = refusal.statistics;
  const std::string_view limit = refusal.is_arena ? "capacity" : "budget";

  std::string text = first_sentence(refusal.heap, refusal.action, requested_bytes, refusal.label);
  const auto out = std::back_inserter(text);
  fmt::format_to(out, ". The {} is {}", limit, format_size(budget_bytes));
  if (refusal.is_new_budget || needed_bytes > budget_bytes) {
    fmt::format_to(out, "; a {} of {} ({} bytes) would have been enough{}", limit, format_size(needed_bytes),
                   needed_bytes,
                   refusal.is_new_budget ? "" : " for this one request, and later ones may need more");
  }
  if (!refusal.driver_message.empty()) {
    fmt::format_to(out, ". The device itself has no more: {}", refusal.driver_message);
  }

  fmt::format_to(out, ". Held {}: {} live in {} block{}", format_size(now.held_bytes),
                 format_size(now.live_bytes), now.live_blocks, now.live_blocks == 1 ? "" : "s");
  for (const auto& [bytes, part] :
       {std::pair{now.reserved_bytes, "reserved"}, std::pair{now.graph_bytes, "held for graphs"},
        std::pair{now.waiting_bytes, "waiting for streams"}, std::pair{now.cached_bytes, "cached"},
        std::pair{now.stranded_bytes, "stranded in part-used pages"}}) {
    if (bytes != 0) fmt::format_to(out, ", {} {}", format_size(bytes), part);
  }
  if (now.sleeping_bytes != 0) fmt::format_to(out, ". Asleep: {}", format_size(now.sleeping_bytes));
  std::string_view separator = ". Largest holders: ";
  for (const Holder& holder : refusal.holders) {
    fmt::format_to(out, "{}{} {}", std::exchange(separator, ", "),
                   holder.label.empty() ? "unlabelled" : in_quotes(holder.label),
                   format_size(holder.live_bytes));
  }
  if (refusal.is_capturing && now.waiting_bytes != 0) {
    text +=
        ". A capture can use what its stream has cached only after Stream::synchronize or GraphPool::attach";
  }
  if (!refusal.advice.empty()) fmt::format_to(out, ". {}", refusal.advice);
  return text;
}

}  // namespace plimsoll::detail
