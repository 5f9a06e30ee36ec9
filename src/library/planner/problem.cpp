#include "library/planner/problem.hpp"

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

/// The items' pieces index `stays` at first.
Problem assemble(std::vector<Item> items, const std::vector<TimeSpan>& stays,
                 std::vector<std::int64_t>& moments) {
  const std::vector<Span> spans = sections_of(stays, moments);
  Problem problem{.items = std::move(items), .loads = std::vector<Bytes>(moments.size() + 1)};
  auto& [sorted, pieces, loads] = problem;
  std::ranges::sort(sorted, {},
                    [&](const Item& item) { return std::pair{spans[item.first_piece].begin, item.origin}; });
  pieces.reserve(spans.size());
  for (Item& item : sorted) {
    const auto own = std::span{spans}.subspan(item.first_piece, item.piece_count);
    item.first_piece = static_cast<Index>(pieces.size());
    for (const Span span : own) {
      loads[span.begin] += item.padded_bytes;
      loads[span.end] -= item.padded_bytes;
      if (pieces.size() > item.first_piece && pieces.back().end == span.begin) {
        pieces.back().end = span.end;
      } else {
        pieces.push_back(span);
      }
    }
    item.piece_count = static_cast<Index>(pieces.size()) - item.first_piece;
    item.hull = {own.front().begin, own.back().end};
  }
  loads.pop_back();
  std::partial_sum(loads.begin(), loads.end(), loads.begin());
  return problem;
}

}  // namespace

std::uint64_t Problem::total_length() const noexcept {
  std::uint64_t total = 0;
  for (const Span piece : pieces) total += piece.length();
  return total;
}

std::vector<Bytes> Problem::largest_loads() const {
  std::vector<Bytes> largest(items.size());
  // The sections from here on that are fuller than all before them, the nearest last.
  std::vector<Index> records;
  Index section = section_count();
  for (Index index = item_count(); index-- > 0;) {
    while (section > items[index].hull.begin) {
      --section;
      while (!records.empty() && loads[records.back()] <= loads[section]) records.pop_back();
      records.push_back(section);
    }
    largest[index] = loads[*std::ranges::upper_bound(records, items[index].hull.end, std::greater{})];
  }
  return largest;
}

Bytes Problem::peak_of(const Offsets& offsets) const noexcept {
  Bytes peak = 0;
  for (Index index = 0; index < item_count(); ++index) {
    peak = std::max(peak, offsets[index] + items[index].bytes);
  }
  return peak;
}

Problem make_problem(std::span<const PlanBuffer> buffers, std::vector<std::int64_t>& moments) {
  std::vector<Item> items;
  items.reserve(buffers.size());
  std::vector<TimeSpan> stays;
  Bytes common_alignment = 0;
  for (Index index = 0; index < buffers.size(); ++index) {
    const PlanBuffer& buffer = buffers[index];
    const std::size_t first = stays.size();
    if (buffer.bytes != 0) add_stays(buffer, stays);
    if (stays.size() == first) continue;
    items.push_back({.bytes = static_cast<Bytes>(buffer.bytes),
                     .alignment = static_cast<Bytes>(buffer.alignment),
                     .pin = buffer.pinned_offset ? static_cast<Bytes>(*buffer.pinned_offset) : Item::unpinned,
                     .first_piece = static_cast<Index>(first),
                     .piece_count = static_cast<Index>(stays.size() - first),
                     .origin = index});
    common_alignment = std::gcd(common_alignment, items.back().alignment);
  }
  for (Item& item : items) item.padded_bytes = aligned(item.bytes, common_alignment);
  return assemble(std::move(items), stays, moments);
}

Problem make_problem(std::vector<Item> items, std::span<const Span> pieces) {
  std::vector<TimeSpan> stays;
  for (Item& item : items) {
    const auto own = pieces.subspan(item.first_piece, item.piece_count);
    item.first_piece = static_cast<Index>(stays.size());
    for (const Span piece : own) stays.push_back({piece.begin, piece.end});
  }
  std::vector<std::int64_t> moments;
  return assemble(std::move(items), stays, moments);
}

Problem part_of(const Problem& whole, std::span<const Index> chosen) {
  std::vector<Item> items;
  items.reserve(chosen.size());
  for (const Index index : chosen) items.emplace_back(whole.items[index]).origin = index;
  return make_problem(std::move(items), whole.pieces);
}

SectionBound fullest_section(const Problem& problem, Span among) {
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
  for (Index section = among.begin; section < among.end; ++section) {
    for (; next != paddings.end() && next->first.begin <= section; ++next) {
      present.emplace(next->second, next->first.end);
    }
    while (!present.empty() && present.top().second <= section) present.pop();
    const Bytes bytes = problem.loads[section] - (present.empty() ? 0 : present.top().first);
    if (bytes > fullest.bytes) fullest = {bytes, section};
  }
  return fullest;
}

}  // namespace plimsoll::detail::planner
