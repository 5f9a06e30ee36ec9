#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <plimsoll/size.hpp>

#include "command/plan/plan_table.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// Browsers become slow beyond this. A picture leaves out the buffers that would be smallest, and says so.
constexpr std::size_t most_drawn_buffers = 20'000;

std::string xml_escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      default: result += c;
    }
  }
  return result;
}

/// As unsigned numbers, the difference of any two moments is exact.
std::uint64_t moments_between(std::int64_t from, std::int64_t to) noexcept {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

class PlanPicture {
 public:
  PlanPicture(const PlanTable& table, const Plan& plan, std::optional<std::size_t> capacity_bytes,
              std::FILE* file)
      : table_{table}, plan_{plan}, capacity_bytes_{capacity_bytes}, file_{file} {
    if (!table.buffers.empty()) time_ = table.buffers.front().lifetime;
    for (const PlanBuffer& buffer : table.buffers) {
      time_ = {std::min(time_.lower, buffer.lifetime.lower), std::max(time_.upper, buffer.lifetime.upper)};
    }
    // A capacity far above the plan would leave nothing to see.
    if (capacity_bytes && *capacity_bytes / 2 > plan.peak_bytes) capacity_bytes_.reset();
    top_bytes_ = std::max({plan.peak_bytes, capacity_bytes_.value_or(0), std::size_t{1}});
  }

  void write() const {
    fmt::print(file_,
               R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
               R"(font-family="sans-serif" font-size="13">)"
               "\n"
               R"(<rect width="{0}" height="{1}" fill="white"/>)"
               "\n",
               right + 110, bottom + 55);
    const std::vector<std::size_t> drawn = drawn_buffers();
    write_caption(drawn.size());
    // Outlines would blacken a picture of many slivers.
    fmt::print(file_, "<g stroke=\"#333\" stroke-width=\"{}\">\n", drawn.size() <= 2000 ? 0.4 : 0);
    for (const std::size_t index : drawn) write_buffer(index);
    fmt::print(file_, "</g>\n");
    write_axes();
    write_level(plan_.lower_bound_bytes, "lower bound", "#1a5fb4", capacity_bytes_.value_or(0));
    if (capacity_bytes_) write_level(*capacity_bytes_, "capacity", "#c01c28", plan_.lower_bound_bytes + 1);
    if (plan_.fits == false) {
      const double x = x_of(plan_.tightest_moment);
      write_line(x, top, x, bottom, "#c01c28");
    }
    fmt::print(file_, "</svg>\n");
  }

 private:
  static constexpr double left = 90;
  static constexpr double right = 1190;
  static constexpr double top = 50;
  static constexpr double bottom = 690;

  [[nodiscard]] double x_of(std::int64_t moment) const noexcept {
    return left + ((right - left) * static_cast<double>(moments_between(time_.lower, moment)) /
                   std::max(1.0, static_cast<double>(moments_between(time_.lower, time_.upper))));
  }
  [[nodiscard]] double y_of(std::size_t offset) const noexcept {
    return bottom - ((bottom - top) * static_cast<double>(offset) / static_cast<double>(top_bytes_));
  }

  [[nodiscard]] std::vector<std::size_t> drawn_buffers() const {
    std::vector<std::size_t> drawn(table_.buffers.size());
    std::iota(drawn.begin(), drawn.end(), 0);
    std::ranges::stable_sort(drawn, std::greater{}, [&](std::size_t index) {
      const PlanBuffer& buffer = table_.buffers[index];
      return static_cast<double>(buffer.bytes) *
             static_cast<double>(moments_between(buffer.lifetime.lower, buffer.lifetime.upper));
    });
    drawn.resize(std::min(drawn.size(), most_drawn_buffers));
    return drawn;
  }

  void write_text(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#222") const {
    fmt::print(file_, "<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" fill=\"{}\">{}</text>\n", x, y,
               anchor, colour, text);
  }

  void write_line(double x1, double y1, double x2, double y2, std::string_view colour = "#222") const {
    fmt::print(file_, "<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\"/>\n", x1, y1, x2, y2, colour);
  }

  void write_caption(std::size_t drawn_count) const {
    std::string caption = fmt::format("{} buffers in {}; the lower bound is {}.", table_.buffers.size(),
                                      format_size(plan_.peak_bytes), format_size(plan_.lower_bound_bytes));
    if (plan_.fits == false) caption += fmt::format(" No plan fits at moment {}.", plan_.tightest_moment);
    if (drawn_count < table_.buffers.size())
      caption += fmt::format(" The {} largest are drawn.", drawn_count);
    write_text(left, top - 22, "start", caption);
  }

  void write_buffer(std::size_t index) const {
    constexpr std::array colours{"#8dd3c7", "#fdb462", "#bebada", "#fb8072", "#80b1d3",
                                 "#b3de69", "#fccde5", "#bc80bd", "#ffed6f"};
    const PlanBuffer& buffer = table_.buffers[index];
    const std::size_t offset = plan_.offsets[index];
    std::string path;
    std::int64_t from = buffer.lifetime.lower;
    std::vector<TimeSpan> gaps = buffer.gaps;
    gaps.push_back({buffer.lifetime.upper, buffer.lifetime.upper});
    std::ranges::sort(gaps, {}, &TimeSpan::lower);
    for (const TimeSpan& gap : gaps) {
      if (from < gap.lower) {
        path += fmt::format("M{0:.2f} {1:.2f}H{2:.2f}V{3:.2f}H{0:.2f}Z", x_of(from), y_of(offset),
                            x_of(gap.lower), y_of(offset + buffer.bytes));
      }
      from = std::max(from, gap.upper);
    }
    fmt::print(file_, "<path d=\"{}\" fill=\"{}\"><title>{}: {} at {}, from {} to {}</title></path>\n", path,
               colours[index % colours.size()], xml_escaped(in_quotes(table_.ids[index])),
               format_size(buffer.bytes), offset, buffer.lifetime.lower, buffer.lifetime.upper);
  }

  void write_axes() const {
    write_line(left, top, left, bottom);
    write_line(left, bottom, right, bottom);
    const std::size_t step_bytes = std::bit_ceil((top_bytes_ + 7) / 8);
    for (std::size_t offset = 0; offset <= top_bytes_; offset += step_bytes) {
      write_line(left - 5, y_of(offset), left, y_of(offset));
      write_text(left - 8, y_of(offset) + 4, "end", format_size(offset));
    }
    const std::uint64_t duration = moments_between(time_.lower, time_.upper);
    std::uint64_t step = 1;
    for (int round = 0; duration / step > 8; ++round) step = round % 3 == 1 ? step / 2 * 5 : step * 2;
    for (std::uint64_t tick = 0; tick <= duration / step; ++tick) {
      const auto moment = static_cast<std::int64_t>(static_cast<std::uint64_t>(time_.lower) + (tick * step));
      write_line(x_of(moment), bottom, x_of(moment), bottom + 5);
      write_text(x_of(moment), bottom + 20, "middle", std::to_string(moment));
    }
    write_text((left + right) / 2, bottom + 42, "middle", table_.workload ? "event" : "moment");
  }

  /// The name goes on the side of the line that is away from the other line, so the two never collide.
  void write_level(std::size_t bytes, std::string_view name, std::string_view colour,
                   std::size_t other_bytes) const {
    write_line(left, y_of(bytes), right + 100, y_of(bytes), colour);
    write_text(right + 8, y_of(bytes) + (bytes >= other_bytes ? -5 : 15), "start", name, colour);
  }

  const PlanTable& table_;
  const Plan& plan_;
  std::optional<std::size_t> capacity_bytes_;
  std::FILE* file_;
  TimeSpan time_;
  std::size_t top_bytes_ = 1;
};

}  // namespace

void write_plan_svg(const PlanTable& table, const Plan& plan, std::optional<std::size_t> capacity_bytes,
                    std::FILE* file) {
  PlanPicture{table, plan, capacity_bytes, file}.write();
}

}  // namespace plimsoll::detail
