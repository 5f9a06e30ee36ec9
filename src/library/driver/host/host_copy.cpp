#include "library/driver/host/host_copy.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>
#include <vector>

#include "library/driver/host/thread_pool.hpp"
#include "support/base/error.hpp"
#include "support/os/pages.hpp"
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace plimsoll::detail {
namespace {

constexpr std::size_t share_bytes = std::size_t{256} << 10U;
constexpr std::size_t most_copiers = 12;

std::atomic<bool> may_be_unmapped{false};

void copy_rows(const Copy& copy) noexcept {
  const bool is_careful = may_be_unmapped;
  for (std::size_t row = 0; row < copy.count; ++row) {
    const Copy one = copy.rows(row, 1);
    if (is_careful) {
      os::copy_if_mapped(one.to, one.from, one.bytes);
    } else {
      std::memcpy(pointer_to(one.to), pointer_to(one.from), copy.bytes);
    }
  }
}

/// Copies a part of a job that is larger than any cache. memcpy sees only the part, and would read each line
/// of the target before overwriting it.
void copy_past_cache(const Copy& copy) noexcept {
#ifdef __SSE2__
  constexpr std::size_t line_bytes = 64;
  if (copy.count == 1 && copy.bytes >= 16 * line_bytes) {
    const std::size_t head = align_up(copy.to, line_bytes) - copy.to;
    const std::size_t tail = head + round_down(copy.bytes - head, line_bytes);
    auto* to = static_cast<__m128i*>(pointer_to(copy.to + head));
    const auto* from = static_cast<const __m128i*>(pointer_to(copy.from + head));
    for (const auto* end = to + ((tail - head) / sizeof(*to)); to != end; to += 4, from += 4) {
      for (int part = 0; part < 4; ++part) _mm_stream_si128(to + part, _mm_loadu_si128(from + part));
    }
    copy_rows({copy.to, copy.from, head});
    copy_rows({copy.to + tail, copy.from + tail, copy.bytes - tail});
    return;
  }
#endif
  copy_rows(copy);
}

/// Parts of copies, in shares of about equal size that threads take one by one.
class CopyJob {
 public:
  CopyJob(std::span<const Copy> copies, Cache cache)
      : copy_part_{cache == Cache::keep || may_be_unmapped ? copy_rows : copy_past_cache} {
    for (const Copy& copy : copies) {
      const std::size_t rows = std::max<std::size_t>(1, share_bytes / std::max<std::size_t>(1, copy.bytes));
      for (std::size_t row = 0; row < copy.count; row += rows) {
        const Copy part = copy.rows(row, std::min(rows, copy.count - row));
        for (std::size_t offset = 0; offset < part.bytes; offset += share_bytes) {
          add({part.to + offset, part.from + offset, std::min(share_bytes, part.bytes - offset), part.count,
               part.to_pitch, part.from_pitch});
        }
      }
    }
    starts_.push_back(parts_.size());
  }

  void run() const noexcept {
    parallel_for(starts_.size() - 1, most_copiers, [this](std::size_t share, std::size_t /*worker*/) {
      for (std::size_t part = starts_[share]; part < starts_[share + 1]; ++part) copy_part_(parts_[part]);
#ifdef __SSE2__
      _mm_sfence();
#endif
    });
  }

 private:
  void add(const Copy& part) {
    if (open_bytes_ >= share_bytes) {
      starts_.push_back(parts_.size());
      open_bytes_ = 0;
    }
    open_bytes_ += part.total_bytes();
    parts_.push_back(part);
  }

  void (*copy_part_)(const Copy&) noexcept;
  std::vector<Copy> parts_;
  std::vector<std::size_t> starts_{0};
  std::size_t open_bytes_ = 0;
};

}  // namespace

void expect_unmapped_memory() noexcept { may_be_unmapped = true; }

void copy_on_host(std::span<const Copy> copies, Cache cache) noexcept {
  constexpr std::size_t least_shared_bytes = std::size_t{1} << 20U;
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.total_bytes();
  std::optional<CopyJob> job;
  if (bytes >= least_shared_bytes) attempt([&] { job.emplace(copies, cache); });
  if (job) {
    job->run();
  } else {
    std::ranges::for_each(copies, copy_rows);
  }
}

}  // namespace plimsoll::detail
