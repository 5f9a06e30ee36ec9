#include "library/math/sycl/dense_kernels.hpp"
#include "library/math/sycl/plans.hpp"

namespace plimsoll::detail::sycl_math {

void plan_batch(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const auto table = std::make_shared<const std::vector<BatchEntry>>(batch_table(d));
  const auto count = static_cast<std::int64_t>(table->size());
  const std::size_t table_bytes = table->size() * sizeof(BatchEntry);
  std::int64_t rows = 0;
  std::int64_t work = 0;
  for (const BatchEntry& entry : *table) {
    rows += entry.height;
    work += std::int64_t{entry.height} * (entry.width + 8);
  }

  const auto add = [&]<template <class> class Kernel>(const char* name, Grid grid, std::int64_t slices,
                                                      bool is_best) {
    const auto run = [=, scalar = d.scalar](Chain& chain, const Call& call) {
      if (call.kept == Kept::nothing) {
        chain.copy(call.state, table->data(), table_bytes);
        // The plan may be gone before the copy has run.
        chain.keep_alive(table);
      }
      with_type(scalar, [&]<class T>(T) {
        chain.launch(grid, Kernel<T>{{reinterpret_cast<const BatchEntry*>(call.state), count, slices,
                                      static_cast<const T*>(call.a.values), static_cast<const T*>(call.x),
                                      static_cast<T*>(call.y), number_from<T>(call.alpha),
                                      number_from<T>(call.beta)}});
      });
    };
    plan.add({name, 0, table_bytes}, run, is_best);
  };
  const Grid parts = target.parts(work);
  add.operator()<BatchByParts>("parts", parts, divide_up(parts.groups, count), true);
  const std::int64_t slices = divide_up(rows, count * target.group_size);
  add.operator()<BatchByTeams>("teams", target.groups(count * slices), slices, !target.is_cpu);
}

}  // namespace plimsoll::detail::sycl_math
