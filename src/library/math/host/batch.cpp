#include <numeric>

#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"
#include "library/math/rows.hpp"

// Batches have their own kernels, because OpenBLAS takes a lock for each call and would start threads inside
// threads.

namespace plimsoll::detail::host_math {
namespace {

/// y += factor a
template <class T>
[[gnu::noinline]] void add_line(const T* __restrict a, bool is_conjugated, Interval range, T factor,
                                T* __restrict y) {
  for (std::int64_t i = range.begin; i < range.end; ++i) y[i] += conjugate_if(is_conjugated, a[i]) * factor;
}

/// Several sums side by side, so that they can be vectorised.
template <class T>
[[gnu::noinline]] T dot_line(const T* a, bool is_conjugated, Interval range, const T* x) {
  constexpr std::int64_t lanes = is_complex_number<T> ? 2 : 8;
  std::array<T, lanes> sums{};
  std::int64_t i = range.begin;
  for (; i + lanes <= range.end; i += lanes) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      sums.data()[lane] += conjugate_if(is_conjugated, a[i + lane]) * x[i + lane];
    }
  }
  T sum = std::accumulate(sums.begin(), sums.end(), T{});
  for (; i < range.end; ++i) sum += conjugate_if(is_conjugated, a[i]) * x[i];
  return sum;
}

/// Adds the product to y. A line is a row or a column, whichever has no gaps.
template <class T>
void add_item(const BatchEntry& item, const Call& call) {
  const T* const a = static_cast<const T*>(call.a.values) + item.a_offset;
  const T* const x = static_cast<const T*>(call.x) + item.x_offset;
  T* const y = static_cast<T*>(call.y) + item.y_offset;
  const T alpha = number_from<T>(call.alpha);
  const bool by_rows = item.column_step == 1;
  const std::int64_t step = by_rows ? item.row_step : item.column_step;
  const std::int64_t length = by_rows ? item.width : item.height;
  const std::int64_t lines = by_rows ? item.height : item.width;
  const bool is_mirror_conjugated = item.is_conjugated != item.is_hermitian;
  for (std::int64_t i = 0; i < lines; ++i) {
    const T* const line = a + (i * step);
    if (item.is_mirrored) {
      const Interval strict = by_rows ? Interval{0, i} : Interval{i + 1, length};
      const T diagonal = real_part_if(item.is_hermitian, conjugate_if(item.is_conjugated, line[i]));
      y[i] += alpha * ((diagonal * x[i]) +
                       dot_line(line, by_rows ? item.is_conjugated : is_mirror_conjugated, strict, x));
      add_line(line, by_rows ? is_mirror_conjugated : item.is_conjugated, strict, alpha * x[i], y);
    } else if (by_rows) {
      y[i] += alpha * dot_line(line, item.is_conjugated, {0, length}, x);
    } else {
      add_line(line, item.is_conjugated, {0, length}, alpha * x[i], y);
    }
  }
}

class BatchKernel {
 public:
  explicit BatchKernel(const math::Description& d)
      : scalar_{d.scalar},
        add_item_{with_type(d.scalar, []<class T>(T) { return &add_item<T>; })},
        items_{batch_table(d)} {
    // In the time of a sparse entry.
    const auto work_of = [](const BatchEntry& item) {
      return 16 + item.height + (std::int64_t{item.height} * item.width / 4);
    };
    std::int64_t work = 0;
    for (const BatchEntry& item : items_) work += work_of(item);
    threads_ = threads_for(work);
    const std::int64_t share = work / static_cast<std::int64_t>(parts_for(threads_));
    std::int64_t open = 0;
    for (std::size_t index = 0; index < items_.size(); ++index) {
      if (index == 0 || open >= share) {
        starts_.push_back(index);
        open = 0;
      }
      open += work_of(items_[index]);
    }
    starts_.push_back(items_.size());
  }

  void operator()(const Call& call) const {
    parallel_for(starts_.size() - 1, threads_, [&](std::size_t part, std::size_t /*worker*/) {
      for (std::size_t index = starts_[part]; index < starts_[part + 1]; ++index) {
        const BatchEntry& item = items_[index];
        if (item.height == 0) continue;
        scale_vector(scalar_, element_at(scalar_, call.y, item.y_offset), item.height, 1, call.beta);
        if (item.width != 0 && call.alpha != 0.0) add_item_(item, call);
      }
    });
  }

 private:
  math::Scalar scalar_;
  void (*add_item_)(const BatchEntry&, const Call&);
  std::vector<BatchEntry> items_;
  std::size_t threads_ = 1;
  /// The first item of each part, and the end.
  std::vector<std::size_t> starts_;
};

}  // namespace

void plan_batch(TaskPlan& plan, const math::Description& d) { plan.add({"items"}, BatchKernel{d}); }

}  // namespace plimsoll::detail::host_math
