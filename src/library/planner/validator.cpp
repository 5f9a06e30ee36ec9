#include "library/planner/validator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace plimsoll::detail::planner {
namespace {

struct Change {
  std::int64_t moment = 0;
  bool arrives = false;
  std::uint32_t buffer = 0;
};

void add_changes(const PlanBuffer& buffer, std::size_t index, std::vector<Change>& changes) {
  if (buffer.bytes == 0) return;
  std::int64_t from = buffer.lifetime.lower;
  const auto stay_until = [&](std::int64_t until) {
    if (until <= from) return;
    changes.push_back({from, true, static_cast<std::uint32_t>(index)});
    changes.push_back({until, false, static_cast<std::uint32_t>(index)});
  };
  std::vector<TimeSpan> gaps = buffer.gaps;
  std::ranges::sort(gaps, {}, &TimeSpan::lower);
  for (const TimeSpan& gap : gaps) {
    stay_until(gap.lower);
    from = std::max(from, gap.upper);
  }
  stay_until(buffer.lifetime.upper);
}

template <class OffsetOf>
std::optional<Flaw> find_collision(std::span<const PlanBuffer> buffers, std::vector<Change> changes,
                                   OffsetOf offset_of) {
  std::ranges::sort(changes, {}, [](const Change& c) { return std::tuple{c.moment, c.arrives, c.buffer}; });
  std::map<std::size_t, std::size_t> buffer_at;
  for (const auto& [moment, arrives, buffer] : changes) {
    const std::size_t offset = offset_of(buffer);
    if (!arrives) {
      buffer_at.erase(offset);
      continue;
    }
    // The residents are disjoint, so only the last that starts below this buffer's end can reach into it.
    const auto above = buffer_at.lower_bound(offset + buffers[buffer].bytes);
    if (above != buffer_at.begin()) {
      const auto [other_offset, other] = *std::prev(above);
      if (other_offset + buffers[other].bytes > offset) {
        return Flaw{
            buffer,
            fmt::format("collides at moment {} and offset {} with", moment, std::max(offset, other_offset)),
            other};
      }
    }
    buffer_at.emplace_hint(above, offset, buffer);
  }
  return std::nullopt;
}

std::optional<std::string> find_flaw_in_buffer(const PlanBuffer& buffer) {
  const auto [lower, upper] = buffer.lifetime;
  if (upper < lower) return fmt::format("has a reversed lifetime, from {} to {}", lower, upper);
  if (buffer.alignment == 0) return "has an alignment of 0; the least is 1";
  if (buffer.pinned_offset && *buffer.pinned_offset % buffer.alignment != 0) {
    return fmt::format("is pinned at {}, which is no multiple of its alignment {}", *buffer.pinned_offset,
                       buffer.alignment);
  }
  for (const TimeSpan& gap : buffer.gaps) {
    if (gap.upper < gap.lower) return fmt::format("has a reversed gap, from {} to {}", gap.lower, gap.upper);
    if (gap.lower < lower || gap.upper > upper) {
      return fmt::format("has a gap from {} to {}, outside its lifetime from {} to {}", gap.lower, gap.upper,
                         lower, upper);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string Flaw::sentence() const {
  return fmt::format("buffer {} {}{}", buffer, what, other ? fmt::format(" buffer {}", *other) : "");
}

std::optional<Flaw> find_flaw_in_problem(std::span<const PlanBuffer> buffers) {
  std::size_t total_bytes = 0;
  std::size_t highest_pin = 0;
  std::size_t piece_count = 0;
  std::vector<Change> pinned;
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    const PlanBuffer& buffer = buffers[index];
    if (auto what = find_flaw_in_buffer(buffer)) return Flaw{index, std::move(*what)};
    highest_pin = std::max(highest_pin, buffer.pinned_offset.value_or(0));
    total_bytes += buffer.bytes + buffer.alignment;
    if (std::max({buffer.bytes, buffer.alignment, highest_pin, total_bytes + highest_pin}) >
        most_total_bytes) {
      return Flaw{index, "overflows: sizes, alignments and the highest pin may add up to 2^60 bytes"};
    }
    piece_count += 1 + buffer.gaps.size();
    if (piece_count > most_pieces) {
      return Flaw{index, fmt::format("is past the limit of {} buffers and gaps", most_pieces)};
    }
    if (buffer.pinned_offset) add_changes(buffer, index, pinned);
  }
  auto flaw = find_collision(buffers, std::move(pinned),
                             [&](std::size_t index) { return buffers[index].pinned_offset.value_or(0); });
  if (flaw) flaw->what = "is pinned where it " + flaw->what;
  return flaw;
}

std::optional<Flaw> find_flaw_in_plan(std::span<const PlanBuffer> buffers,
                                      std::span<const std::size_t> offsets, std::size_t capacity_bytes) {
  std::vector<Change> changes;
  changes.reserve(2 * buffers.size());
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    const PlanBuffer& buffer = buffers[index];
    const std::size_t offset = offsets[index];
    if (offset > capacity_bytes || buffer.bytes > capacity_bytes - offset) {
      return Flaw{index, fmt::format("at {} ends past the capacity of {} bytes", offset, capacity_bytes)};
    }
    if (offset % buffer.alignment != 0) {
      return Flaw{index, fmt::format("at {} is not aligned to {}", offset, buffer.alignment)};
    }
    if (buffer.pinned_offset && offset != *buffer.pinned_offset) {
      return Flaw{index, fmt::format("is at {} but pinned at {}", offset, *buffer.pinned_offset)};
    }
    add_changes(buffer, index, changes);
  }
  return find_collision(buffers, std::move(changes), [&](std::size_t index) { return offsets[index]; });
}

}  // namespace plimsoll::detail::planner
