#include "command/report/paging.hpp"

#include <fmt/format.h>

#include <plimsoll/size.hpp>

#include "command/report/amounts.hpp"
#include "command/report/printable.hpp"
#include "command/report/rules.hpp"

namespace plimsoll::detail::report {
namespace {

std::uint64_t capped_whole_number(double value) noexcept {
  return static_cast<std::uint64_t>(std::min(value + 0.5, static_cast<double>(rules::most_bytes)));
}

}  // namespace

void PagingWatch::follow(const Event& event, std::uint64_t time_ns) {
  const std::uint64_t lost_ns = event.count;
  const std::uint64_t copying_ns = std::min(event.alignment, lost_ns);
  const std::uint64_t one_way_bytes = std::max(event.bytes, event.other);
  // A block that gets host pages from the start needs no gate.
  if (lost_ns != 0) ++summary_.gates;
  add_to(summary_.loaded_bytes, event.bytes);
  add_to(summary_.evicted_bytes, event.other);
  add_to(summary_.lost_ns, lost_ns);
  add_to(summary_.copying_ns, copying_ns);
  add_to(one_way_bytes_, one_way_bytes);
  best_bytes_per_ns_ = std::max(best_bytes_per_ns_, ratio(one_way_bytes, copying_ns));
  on_host_bytes_ = event.address;
  raise_to(summary_.peak_on_host_bytes, on_host_bytes_);
  raise_to(peak_live_page_bytes_, event.arena);
  evicted_series_.set(time_ns, summary_.evicted_bytes);
  loaded_series_.set(time_ns, summary_.loaded_bytes);
  lost_series_.set(time_ns, summary_.lost_ns);
}

std::uint64_t PagingWatch::note_live(std::uint64_t heap_live_bytes, std::uint64_t time_ns) {
  const std::uint64_t bytes = std::min(on_host_bytes_, heap_live_bytes);
  on_host_series_.set(time_ns, bytes);
  return bytes;
}

Paging PagingWatch::finish() const {
  Paging paging = summary_;
  if (best_bytes_per_ns_ > 0) {
    paging.best_bytes_per_second = capped_whole_number(best_bytes_per_ns_ * 1e9);
    paging.link_limit_ns = capped_whole_number(static_cast<double>(one_way_bytes_) / best_bytes_per_ns_);
  }
  paging.on_host = on_host_series_.finish();
  paging.evicted = evicted_series_.finish();
  paging.loaded = loaded_series_.finish();
  paging.lost = lost_series_.finish();
  return paging;
}

std::string describe(const Paging& paging, const Process& process) {
  std::string text =
      fmt::format("Up to {} was paged out to the host. ", format_size(paging.peak_on_host_bytes));
  if (paging.gates == 0) return text + "No page moved, so kernels reached it over the link.";
  text +=
      fmt::format("The device stood idle {}, for {} of the process's {}, while {} went out and {} came back.",
                  counted(paging.gates, "time"), format_duration(paging.lost_ns),
                  format_duration(process.end_ns - process.start_ns), format_size(paging.evicted_bytes),
                  format_size(paging.loaded_bytes));
  if (paging.link_limit_ns == 0) return text;
  return text + fmt::format(" The link alone needs {} for that, at the best rate seen, {}/s.",
                            format_duration(paging.link_limit_ns), format_size(paging.best_bytes_per_second));
}

}  // namespace plimsoll::detail::report
