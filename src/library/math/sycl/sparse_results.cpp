#include "library/math/sycl/panel_kernels.hpp"
#include "library/math/sycl/pattern_kernels.hpp"
#include "library/math/sycl/plans.hpp"
#include "library/math/sycl/spgemm_kernels.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

/// Turns the lengths of the rows of `c` into its offsets, with the start of the scratch.
class Offsets {
 public:
  Offsets(const SyclDevice& target, const math::Matrix& c)
      : index_{c.index},
        rows_{c.rows},
        grid_{target.is_cpu ? target.parts(rows_ / 4)
                            : target.groups(std::min<std::int64_t>(rows_ / (32 * target.group_size), 512))} {}

  [[nodiscard]] std::size_t scratch_bytes() const { return bytes_of(math::Index::int64, grid_.groups + 1); }

  void sum(Chain& chain, const Call& call, bool is_exclusive) const {
    with_type(index_, [&]<class I>(I) {
      RunningSums<I> kernel{
          static_cast<I*>(call.c.row_offsets) + 1, rows_, totals(call), true, is_exclusive, call.c.base};
      if (grid_.groups != 1) chain.launch(grid_, kernel);
      kernel.only_totals = false;
      chain.launch(grid_, kernel);
    });
  }

  /// Waits, and returns the nonzeros.
  std::int64_t finish(Chain& chain, const Call& call) const {
    sum(chain, call, false);
    std::int64_t nonzeros = 0;
    chain.copy(&nonzeros, totals(call) + grid_.groups, sizeof nonzeros);
    chain.wait();
    return nonzeros;
  }

 private:
  static std::int64_t* totals(const Call& call) { return reinterpret_cast<std::int64_t*>(call.scratch); }

  math::Index index_;
  std::int64_t rows_;
  Grid grid_;
};

template <class T, class I>
SparseProduct<T, I> factors_of(const Call& call, const math::Matrix& c) {
  return {csr_of<T, I>(call.a), right_factor_of<T, I>(call.b), csr_of<T, I>(call.c), c.rows, c.columns};
}

void add_dense_rows(ChainedPlan& plan, const SyclDevice& target, const math::Description& d, bool has_rival) {
  const math::Matrix c = d.c;
  const std::int64_t work = d.a.nonzeros * std::min<std::int64_t>(divide_up(d.b.nonzeros, d.b.rows), 1 << 16);
  // Each part clears a row first, which must not be most of its work.
  if (has_rival && c.columns / 64 > std::max<std::int64_t>(work, 1024)) return;
  const Grid grid{SyclDevice::parts_for(work, std::min({target.units, c.rows, work / c.columns})), 1};

  WorkspaceLayout part;
  part.add(bytes_of(c.index, c.columns));
  const std::size_t sums_offset = part.add(bytes_of(d.scalar, c.columns));
  const std::size_t bits_offset = part.add(bytes_of(math::Index::int64, DenseRow::words(c.columns)));
  const std::size_t part_bytes = align_up(part.bytes(), 64);
  const auto scratch = [=](const Call& call) {
    return DenseRow{call.scratch, part_bytes, sums_offset, bits_offset};
  };
  const Offsets offsets{target, c};

  const auto count = [=](Chain& chain, const Call& call) {
    with_type(c.index, [&]<class I>(I) {
      chain.launch(grid, CountDenseRows<I>{factors_of<void, I>(call, c), scratch(call)});
    });
    return offsets.finish(chain, call);
  };
  const auto run = [=, scalar = d.scalar](Chain& chain, const Call& call) {
    with_types(scalar, c.index, [&]<class T, class I>(T, I) {
      chain.launch(grid, FillDenseRows<T, I>{factors_of<T, I>(call, c), scratch(call),
                                             number_from<T>(call.alpha), call.has_columns});
    });
  };
  const std::size_t rows_bytes = (static_cast<std::size_t>(grid.groups - 1) * part_bytes) + part.bytes();
  plan.add({"dense_rows", std::max(rows_bytes, offsets.scratch_bytes())}, run, false, count);
}

/// Launches the tiers of one pass that the matrices can need. `extra` completes each kernel.
template <class Short, class Long, class T, class I, class... Extra>
void launch_tiers(Chain& chain, const SyclDevice& target, const math::Description& d,
                  const SparseProduct<T, I>& factors, Extra... extra) {
  const auto usual_length = [](const math::Matrix& m) {
    return static_cast<double>(m.nonzeros) / static_cast<double>(m.rows);
  };
  // Small teams pay where rows have few products, and are enough to fill the device.
  const bool has_small_teams = usual_length(d.a) * usual_length(d.b) <= 100 && d.a.rows >= 4096;
  RowLimits taken;
  for (const int lanes : {has_small_teams ? target.sure_lanes / 4 : 0, target.sure_lanes}) {
    if (lanes == 0 || d.c.columns >= no_key) continue;
    const RowLimits own{lanes * std::int64_t{target.sure_lanes}, Short::most_results(lanes)};
    // These fill any card, and are few enough that to pass over the rows of other tiers costs little.
    const Grid grid = target.items(std::clamp<std::int64_t>(1 << 21, d.c.rows, d.c.rows * lanes));
    chain.launch(grid, Short{Tier<T, I>{factors, own, taken, lanes}, extra...});
    if (d.a.columns <= own.entries && d.c.columns <= own.results) return;
    taken = own;
  }
  chain.launch({std::min(d.c.rows, 4 * target.units), target.long_group_size},
               Long{Tier<T, I>{factors, {INT64_MAX, INT64_MAX}, taken, target.long_group_size}, extra...});
}

void add_row_panels(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const Offsets offsets{target, d.c};
  const auto find_columns = [d, &target](Chain& chain, const Call& call) {
    with_type(d.c.index, [&]<class I>(I) {
      launch_tiers<FindShortRows<I>, FindLongRows<I>>(chain, target, d, factors_of<void, I>(call, d.c));
    });
  };
  const auto count = [=](Chain& chain, Call call) {
    call.c.columns = nullptr;
    find_columns(chain, call);
    return offsets.finish(chain, call);
  };
  const auto run = [=, &target](Chain& chain, const Call& call) {
    if (call.nonzeros == 0) return;
    if (!call.has_columns) find_columns(chain, call);
    with_types(d.scalar, d.c.index, [&]<class T, class I>(T, I) {
      launch_tiers<FillShortRows<T, I>, FillLongRows<T, I>>(chain, target, d, factors_of<T, I>(call, d.c),
                                                            number_from<T>(call.alpha));
    });
  };
  plan.add({"row_panels", offsets.scratch_bytes()}, run, false, count);
}

template <class Visit>
void with_transposition(math::Scalar scalar, const math::Matrix& a, const Call& call, Visit visit) {
  with_types(scalar, a.index, [&]<class T, class I>(T, I) {
    visit(Transposition<T, I>{csr_of<T, I>(call.a), csr_of<T, I>(call.c), a.rows, a.columns, is_adjoint(a)});
  });
}

void add_counting_sort(ChainedPlan& plan, const math::Description& d, const char* name, std::int64_t parts) {
  plan.add({name, bytes_of(d.a.index, (parts - 1) * d.a.columns)},
           [parts, scalar = d.scalar, a = d.a](Chain& chain, const Call& call) {
             with_transposition(scalar, a, call, [&]<class T, class I>(const Transposition<T, I>& operands) {
               const auto take = [&](TransposeStep step, std::int64_t groups) {
                 chain.launch({groups, 1}, TransposeByParts<T, I>{
                                               operands, reinterpret_cast<I*>(call.scratch), parts, step});
               };
               if (parts == 1) return take(TransposeStep::all, 1);
               take(TransposeStep::count, parts);
               take(TransposeStep::sum, 1);
               take(TransposeStep::place, parts);
             });
           });
}

void add_atomic_transpose(ChainedPlan& plan, const SyclDevice& target, const math::Description& d,
                          bool is_best) {
  const Offsets offsets{target, d.c};
  const auto run = [offsets, &target, scalar = d.scalar, a = d.a](Chain& chain, const Call& call) {
    const int lanes = target.lanes_for(a.nonzeros, a.rows);
    chain.clear(call.c.row_offsets, bytes_of(a.index, a.columns + 1));
    with_transposition(scalar, a, call, [&]<class T, class I>(const Transposition<T, I>& operands) {
      const auto take = [&](TransposeStep step, std::int64_t items) {
        chain.launch(target.items(items), TransposeAtomically<T, I>{operands, lanes, step});
      };
      take(TransposeStep::count, a.rows * lanes);
      offsets.sum(chain, call, true);
      take(TransposeStep::place, a.rows * lanes);
      take(TransposeStep::sort, a.columns);
    });
  };
  plan.add({"atomic", offsets.scratch_bytes()}, run, is_best);
}

}  // namespace

void plan_spgemm(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const bool has_atomics = target.has_atomics(bytes_of(real_of(d.scalar)));
  if (target.is_cpu || !has_atomics) add_dense_rows(plan, target, d, has_atomics);
  if (has_atomics) add_row_panels(plan, target, d);
}

void plan_spadd(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const math::Matrix c = d.c;
  const Offsets offsets{target, c};
  const Grid grid = target.is_cpu ? target.parts(d.a.nonzeros + d.b.nonzeros + c.rows) : target.items(c.rows);
  const auto count = [=](Chain& chain, const Call& call) {
    with_type(c.index, [&]<class I>(I) {
      chain.launch(grid, CountSum<I>{csr_of<void, I>(call.a), csr_of<void, I>(call.b),
                                     static_cast<I*>(call.c.row_offsets), c.rows});
    });
    return offsets.finish(chain, call);
  };
  const auto run = [=, scalar = d.scalar](Chain& chain, const Call& call) {
    with_types(scalar, c.index, [&]<class T, class I>(T, I) {
      chain.launch(grid, FillSum<T, I>{csr_of<T, I>(call.a), csr_of<T, I>(call.b), csr_of<T, I>(call.c),
                                       number_from<T>(call.alpha), number_from<T>(call.beta), c.rows});
    });
  };
  plan.add({"merge", offsets.scratch_bytes()}, run, false, count);
}

void plan_transpose(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const std::int64_t parts =
      SyclDevice::parts_for(d.a.nonzeros, std::min(target.units, d.a.nonzeros / d.a.columns));
  if (target.is_cpu && parts != 1) add_counting_sort(plan, d, "parts", parts);
  add_counting_sort(plan, d, "serial", 1);
  // For a tiny matrix one launch is faster than five, even on a GPU.
  const bool is_best = !target.is_cpu && d.a.nonzeros + d.a.rows + d.a.columns > 256;
  if (target.has_atomics(bytes_of(d.a.index))) add_atomic_transpose(plan, target, d, is_best);
}

}  // namespace plimsoll::detail::sycl_math
