#include "placement/planner/problem.hpp"

#include <algorithm>
#include <numeric>
#include <queue>

namespace plimsoll::detail::planner {
namespace {

void add_stays(const PlanBuffer& buffer, std::vector<TimeSpan>& stays) {
  std::vector<TimeSpan> gaps = buffer.gaps;
  gaps.push_back({buffer.lifetime.upper, buffer.lifetime.upper});
  std::ranges::sort(gaps, {}, &TimeSpan::lower);
  std::int64_t start = buffer.lifetime.lower;
  for (const TimeSpan& gap : gaps) {
    if (start < gap.lower) stays.push_back({start, gap.lower});
    start = std::max(start, gap.upper);
  }
}

/// A section ends where a departure follows an arrival. Its moment is that of its last arrival.
std::vector<Span> sections_of(const std::vector<TimeSpan>& stays, std::vector<std::int64_t>& moments) {
  std::vector<std::pair<std::int64_t, Index>> arrivals;
  std::vector<std::pair<std::int64_t, Index>> departures;
  arrivals.reserve(stays.size());
  departures.reserve(stays.size());
  for (Index index = 0; index < stays.size(); ++index) {
    arrivals.emplace_back(stays[index].lower, index);
    departures.emplace_back(stays[index].upper, index);
  }
  std::ranges::sort(arrivals);
  std::ranges::sort(departures);
  std::vector<Span> spans(stays.size());
  auto arrival = arrivals.begin();
  for (const auto& [moment, index] : departures) {
    const auto first = arrival;
    for (; arrival != arrivals.end() && arrival->first < moment; ++arrival) {
      spans[arrival->second].begin = static_cast<Index>(moments.size());
    }
    if (arrival != first) moments.push_back(std::prev(arrival)->first);
    spans[index].end = static_cast<Index>(moments.size());
  }
  return spans;
}

/// Adds the item with those of `spans` that meet `window`, counted from the window's start.
void add_item(Problem& problem, Item item, std::span<const Span> spans, Span window) {
  auto& pieces = problem.pieces;
  item.first_piece = static_cast<Index>(pieces.size());
  for (const Span span : spans) {
    if (!span.meets(window)) continue;
    const Span cut{std::max(span.begin, window.begin) - window.begin,
                   std::min(span.end, window.end) - window.begin};
    if (pieces.size() > item.first_piece && pieces.back().end == cut.begin) {
      pieces.back().end = cut.end;
    } else {
      pieces.push_back(cut);
    }
  }
  item.piece_count = static_cast<Index>(pieces.size()) - item.first_piece;
  if (item.piece_count == 0) return;
  item.hull = {pieces[item.first_piece].begin, pieces.back().end};
  problem.items.push_back(item);
}

void finish_problem(Problem& problem, Index section_count) {
  const auto start_of = [](const Item& item) { return item.hull.begin; };
  if (!std::ranges::is_sorted(problem.items, {}, start_of)) {
    std::ranges::stable_sort(problem.items, {}, start_of);
  }
  auto& loads = problem.loads;
  loads.assign(section_count + 1, 0);
  for (const Item& item : problem.items) {
    for (const Span piece : problem.pieces_of(item)) {
      loads[piece.begin] += item.padded_bytes;
      loads[piece.end] -= item.padded_bytes;
    }
  }
  loads.pop_back();
  std::partial_sum(loads.begin(), loads.end(), loads.begin());
}

}  // namespace

Bytes Problem::peak_of(const Offsets& offsets) const noexcept {
  Bytes peak = 0;
  for (Index index = 0; index < item_count(); ++index) {
    peak = std::max(peak, offsets[index] + items[index].bytes);
  }
  return peak;
}

Problem make_problem(std::span<const PlanBuffer> buffers, std::vector<std::int64_t>& moments) {
  std::vector<TimeSpan> stays;
  std::vector<std::size_t> first_stays{0};
  std::size_t common_alignment = 0;
  for (const PlanBuffer& buffer : buffers) {
    if (buffer.bytes != 0) {
      add_stays(buffer, stays);
      common_alignment = std::gcd(common_alignment, buffer.alignment);
    }
    first_stays.push_back(stays.size());
  }
  const std::vector<Span> spans = sections_of(stays, moments);
  const Span everything{0, static_cast<Index>(moments.size())};

  Problem problem;
  problem.items.reserve(buffers.size());
  for (Index index = 0; index < buffers.size(); ++index) {
    const PlanBuffer& buffer = buffers[index];
    if (buffer.bytes == 0) continue;
    const auto bytes = static_cast<Bytes>(buffer.bytes);
    add_item(problem,
             {.bytes = bytes,
              .padded_bytes = aligned(bytes, static_cast<Bytes>(common_alignment)),
              .alignment = static_cast<Bytes>(buffer.alignment),
              .pin = buffer.pinned_offset ? static_cast<Bytes>(*buffer.pinned_offset) : Item::unpinned,
              .origin = index},
             std::span{spans}.subspan(first_stays[index], first_stays[index + 1] - first_stays[index]),
             everything);
  }
  finish_problem(problem, everything.end);
  return problem;
}

Problem part_of(const Problem& whole, std::span<const Index> chosen, Span window) {
  Problem part;
  part.items.reserve(chosen.size());
  for (const Index index : chosen) {
    Item item = whole.items[index];
    item.origin = index;
    add_item(part, item, whole.pieces_of(item), window);
  }
  finish_problem(part, window.length());
  return part;
}

SectionBound fullest_section(const Problem& problem) {
  // The topmost item of a section needs no padding, and it may be the one that has most.
  std::vector<std::pair<Span, Bytes>> paddings;
  for (const Item& item : problem.items) {
    if (item.padded_bytes == item.bytes) continue;
    for (const Span piece : problem.pieces_of(item)) {
      paddings.emplace_back(piece, item.padded_bytes - item.bytes);
    }
  }
  std::ranges::sort(paddings, {}, [](const auto& padding) { return padding.first.begin; });
  std::priority_queue<std::pair<Bytes, Index>> present;
  auto next = paddings.begin();
  SectionBound fullest;
  for (Index section = 0; section < problem.section_count(); ++section) {
    for (; next != paddings.end() && next->first.begin == section; ++next) {
      present.emplace(next->second, next->first.end);
    }
    while (!present.empty() && present.top().second <= section) present.pop();
    const Bytes bytes = problem.loads[section] - (present.empty() ? 0 : present.top().first);
    if (bytes > fullest.bytes) fullest = {bytes, section};
  }
  return fullest;
}

}  // namespace plimsoll::detail::planner
