#include "library/math/host/task_plan.hpp"

#include "library/driver/host/host_driver.hpp"

namespace plimsoll::detail::host_math {

void TaskPlan::add(math::Needs needs, Kernel kernel, Counter counter) {
  algorithms_.push_back(std::move(needs));
  stages_.push_back(std::make_shared<Stages>(Stages{std::move(kernel), std::move(counter)}));
}

void TaskPlan::run(std::size_t algorithm, const Call& call) {
  bool has_run = false;
  const auto try_to_run = [&] {
    has_run = true;
    if (is_stopped(call.scan_result.get())) return;
    if (try_kernel_) {
      has_run = try_kernel_(call);
    } else {
      stages_[algorithm]->kernel(call);
    }
  };
  if (is_short_ && run_if_idle(driver_, call.stream, std::cref(try_to_run)) && has_run) return;
  driver_.enqueue(call.stream, [stages = stages_[algorithm], call] {
    if (!is_stopped(call.scan_result.get())) stages->kernel(call);
  });
}

std::int64_t TaskPlan::count(std::size_t algorithm, const Call& call) {
  // The task outlives a wait that is refused.
  const auto nonzeros = std::make_shared<std::int64_t>();
  driver_.enqueue(call.stream,
                  [stages = stages_[algorithm], call, nonzeros] { *nonzeros = stages->counter(call); });
  driver_.synchronize(call.stream);
  return *nonzeros;
}

std::size_t threads_for(std::int64_t work) {
  constexpr std::int64_t least_work = std::int64_t{1} << 15;
  return std::clamp<std::size_t>(static_cast<std::size_t>(work / least_work), 1, pool_threads());
}

Interval even_share(std::int64_t size, std::size_t part, std::size_t parts) noexcept {
  const auto start = [&](std::size_t index) {
    return static_cast<std::int64_t>(static_cast<std::size_t>(size) * index / parts);
  };
  return {start(part), start(part + 1)};
}

Interval row_share(const math::Matrix& m, const void* row_offsets, std::size_t part,
                   std::size_t parts) noexcept {
  if (parts == 1) return {0, m.rows};
  const auto work_before = [&](std::int64_t row) {
    return row + with_type(m.index, [&]<class I>(I) -> std::int64_t {
             return static_cast<const I*>(row_offsets)[row];
           });
  };
  const auto row_at = [&](std::int64_t work) {
    Interval rows{0, m.rows};
    while (rows.begin < rows.end) {
      const std::int64_t middle = (rows.begin + rows.end) / 2;
      rows = work_before(middle) < work ? Interval{middle + 1, rows.end} : Interval{rows.begin, middle};
    }
    return rows.begin;
  };
  const Interval work = even_share(work_before(m.rows), part, parts);
  return {row_at(work.begin), row_at(work.end)};
}

}  // namespace plimsoll::detail::host_math
