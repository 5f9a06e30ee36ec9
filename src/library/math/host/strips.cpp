#include "library/math/host/strips.hpp"

#include "library/math/normal_form.hpp"

namespace plimsoll::detail::host_math {

MixedShapes::MixedShapes(const math::Description& d)
    : scalar{d.scalar},
      has_vectors{d.kind == math::Kind::spmv || d.kind == math::Kind::sptrsv},
      a{d.a},
      b{has_vectors ? math::dense(width_of(a), 1) : d.b},
      c{has_vectors ? math::dense(height_of(a), 1) : d.c},
      threads{threads_for(capped_product(a.nonzeros + a.rows, c.columns))} {}

Call MixedShapes::with_matrices(Call call) const noexcept {
  if (has_vectors) {
    call.b.values = call.x;
    call.c.values = call.y;
  }
  return call;
}

void MixedShapes::share_columns(const Call& call, MixedKernel kernel) const {
  constexpr std::size_t line_bytes = 64;
  const std::int64_t width =
      is_row_major(c) ? static_cast<std::int64_t>(line_bytes / bytes_of(scalar))
                      : (c.columns / strip_width >= static_cast<std::int64_t>(threads) ? strip_width : 1);
  const std::int64_t strips = (c.columns + width - 1) / width;
  const std::size_t parts = std::min(static_cast<std::size_t>(strips), threads);
  parallel_for(parts, threads, [&](std::size_t part, std::size_t /*worker*/) {
    const Interval share = even_share(strips, part, parts);
    kernel(*this, call, {share.begin * width, std::min(share.end * width, c.columns)});
  });
}

}  // namespace plimsoll::detail::host_math
