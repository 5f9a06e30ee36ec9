#include <algorithm>

#include "library/math/host/libraries.hpp"
#include "library/math/host/library_abi.hpp"
#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail::host_math {
namespace {

/// The functions for one scalar and direction.
struct FftwFunctions {
  explicit FftwFunctions(const math::Description& d)
      : destroy{reinterpret_cast<fftw::Destroy*>(find_fftw(d.scalar, "destroy_plan"))},
        alignment_of{reinterpret_cast<fftw::AlignmentOf*>(find_fftw(d.scalar, "alignment_of"))} {
    const bool is_forward = d.fft.direction == math::Direction::forward;
    const std::string_view form = is_complex(d.scalar) ? "dft" : (is_forward ? "dft_r2c" : "dft_c2r");
    make = find_fftw(d.scalar, fmt::format("plan_guru64_{}", form));
    execute = reinterpret_cast<fftw::Execute*>(find_fftw(d.scalar, fmt::format("execute_{}", form)));
  }

  fftw::Destroy* destroy;
  fftw::AlignmentOf* alignment_of;
  /// A PlanComplex or a PlanReal.
  void* make = nullptr;
  fftw::Execute* execute = nullptr;
};

struct FftwPlanDeleter {
  fftw::Destroy* destroy = nullptr;
  void operator()(void* plan) const noexcept {
    const std::lock_guard inside{fftw_planner_limiter()};
    destroy(plan);
  }
};
using FftwPlan = std::unique_ptr<void, FftwPlanDeleter>;

FftwPlan make_fftw_plan(const FftwFunctions& functions, const math::Description& d, std::int64_t batch,
                        unsigned flags) {
  const math::Fft& fft = d.fft;
  const bool is_forward = fft.direction == math::Direction::forward;
  std::array<fftw::Dimension, 3> dimensions{};
  for (std::size_t i = 0; i < dimensions.size(); ++i) {
    dimensions[i] = {fft.lengths[i], fft.input.dimensions[i], fft.output.dimensions[i]};
  }
  const auto rank = static_cast<int>(rank_of(fft));
  const fftw::Dimension loop{batch, fft.input.batch, fft.output.batch};
  flags |= fftw::estimate;
  if (!fft.in_place && (is_forward || is_complex(d.scalar))) flags |= fftw::preserve_input;

  // An estimate looks only at the alignment of the arrays, and at whether they are one.
  alignas(64) std::array<std::byte, 128> stand_in{};
  void* input = stand_in.data();
  void* output = fft.in_place ? input : &stand_in[64];
  const std::lock_guard inside{fftw_planner_limiter()};
  void* plan = is_complex(d.scalar) ? reinterpret_cast<fftw::PlanComplex*>(functions.make)(
                                          rank, dimensions.data(), 1, &loop, input, output,
                                          is_forward ? fftw::forward : fftw::backward, flags)
                                    : reinterpret_cast<fftw::PlanReal*>(functions.make)(
                                          rank, dimensions.data(), 1, &loop, input, output, flags);
  if (plan == nullptr) fail(ErrorCode::unsupported, "fft: FFTW has no algorithm for these strides");
  return {plan, {functions.destroy}};
}

/// FFTW's first plan also builds its planner, which is the process's and outlives every transform.
void start_planner(const FftwFunctions& functions, const math::Description& d) {
  math::Description least{math::Kind::fft, d.scalar};
  least.fft = {.lengths = {1}, .direction = d.fft.direction, .input = {{1}, 1}, .output = {{1}, 1}};
  make_fftw_plan(functions, least, 1, 0);
}

/// FFTW ends the process if malloc fails.
void check_room_for_tables(Driver& driver, const math::Description& d) {
  const std::int64_t longest = std::ranges::max(d.fft.lengths);
  if (longest < (1 << 20)) return;
  std::int64_t rough = longest;
  for (const std::int64_t prime : {2, 3, 5, 7, 11, 13}) {
    while (rough % prime == 0) rough /= prime;
  }
  // Twiddle factors for two plans, and convolutions for what has no small factors.
  const std::size_t bytes = bytes_of(complex_of(d.scalar), (2 * longest) + (16 * rough));
  if (bytes <= driver.free_bytes()) return;
  throw DriverOutOfMemory{fmt::format("a length of {} may need {} bytes", longest, bytes)};
}

/// A batch is cut into pieces that fit the cache. They are scaled while they are there, and spread over
/// threads.
class Transform {
 public:
  Transform(const FftwFunctions& functions, const math::Description& d)
      : functions_{functions}, input_{side_of(d, true)}, output_{side_of(d, false)}, batch_{d.fft.batch} {
    constexpr std::int64_t piece_elements = std::int64_t{1} << 14;
    const std::int64_t elements = output_.counts[0] * output_.counts[1] * output_.counts[2];
    const bool is_interleaved = output_.strides.batch < std::ranges::max(output_.strides.dimensions);
    piece_ = std::max<std::int64_t>(piece_elements / elements, is_interleaved ? 16 : 1);
    // Then all pieces are aligned like the first.
    if (piece_ > 4) piece_ -= piece_ % 4;
    piece_ = std::min(piece_, batch_);
    threads_ = threads_for(2 * elements * batch_);

    for (const auto& [plans, size] : {std::pair{&whole_, piece_}, std::pair{&last_, batch_ % piece_}}) {
      if (size == 0) continue;
      plans->aligned = make_fftw_plan(functions, d, size, 0);
      if (!is_always_aligned()) plans->unaligned = make_fftw_plan(functions, d, size, fftw::unaligned);
    }
  }

  void run(const Call& call, double scale) const {
    const auto pieces = static_cast<std::size_t>((batch_ + piece_ - 1) / piece_);
    parallel_for(pieces, threads_, [&](std::size_t piece, std::size_t /*worker*/) {
      const std::int64_t first = static_cast<std::int64_t>(piece) * piece_;
      const std::int64_t size = std::min(piece_, batch_ - first);
      void* x = element_at(input_.scalar, call.x, first * input_.strides.batch);
      void* y = element_at(output_.scalar, call.y, first * output_.strides.batch);
      const Plans& plans = size == piece_ ? whole_ : last_;
      const bool is_aligned = functions_.alignment_of(x) == 0 && functions_.alignment_of(y) == 0;
      functions_.execute((is_aligned ? plans.aligned : plans.unaligned).get(), x, y);
      if (scale != 1) scale_output(y, size, scale);
    });
  }

 private:
  struct Plans {
    FftwPlan aligned;
    FftwPlan unaligned;
  };

  /// Then there is no need for a second set of tables. The core holds arrays to the alignment of a complex
  /// number.
  [[nodiscard]] bool is_always_aligned() const {
    const auto keeps_alignment = [&](std::size_t bytes) {
      return functions_.alignment_of(pointer_to(bytes)) == 0;
    };
    return keeps_alignment(bytes_of(complex_of(input_.scalar))) &&
           (piece_ == batch_ || (keeps_alignment(bytes_of(input_.scalar, piece_ * input_.strides.batch)) &&
                                 keeps_alignment(bytes_of(output_.scalar, piece_ * output_.strides.batch))));
  }

  void scale_output(void* y, std::int64_t batch, double scale) const {
    // Strides and counts, with the smallest stride innermost.
    std::array<std::pair<std::int64_t, std::int64_t>, 4> loops{{{output_.strides.batch, batch}}};
    for (std::size_t i = 0; i < 3; ++i) loops[i + 1] = {output_.strides.dimensions[i], output_.counts[i]};
    std::iter_swap(loops.begin(), std::ranges::min_element(loops, {}, [](const auto& loop) {
                     return loop.second == 1 ? INT64_MAX : loop.first;
                   }));
    for (std::int64_t i = 0; i < loops[1].second; ++i) {
      for (std::int64_t j = 0; j < loops[2].second; ++j) {
        for (std::int64_t k = 0; k < loops[3].second; ++k) {
          const std::int64_t first = (i * loops[1].first) + (j * loops[2].first) + (k * loops[3].first);
          scale_vector(output_.scalar, element_at(output_.scalar, y, first), loops[0].second, loops[0].first,
                       scale);
        }
      }
    }
  }

  FftwFunctions functions_;
  FftSide input_;
  FftSide output_;
  std::int64_t batch_;
  /// The transforms in each piece but the last.
  std::int64_t piece_ = 1;
  std::size_t threads_ = 1;
  Plans whole_;
  Plans last_;
};

}  // namespace

void plan_fft(TaskPlan& plan, const math::Description& d, BackendServices& services, FftCache& cache) {
  const math::Fft& fft = d.fft;
  FftCache::Key key{static_cast<std::int64_t>(d.scalar),
                    static_cast<std::int64_t>(fft.direction),
                    fft.in_place ? 1 : 0,
                    fft.batch,
                    fft.input.batch,
                    fft.output.batch};
  for (const auto& each : {fft.lengths, fft.input.dimensions, fft.output.dimensions})
    key.insert(key.end(), each.begin(), each.end());
  const VendorObject tables = cache.find_or_make(key, [&] {
    const FftwFunctions functions{d};
    start_planner(functions, d);
    return services.set_up("FFTW tables", [&] {
      check_room_for_tables(services.driver(), d);
      return std::make_shared<Transform>(functions, d);
    });
  });
  plan.add({.algorithm = "fftw", .vendor_bytes = tables.bytes},
           [transform = std::static_pointer_cast<const Transform>(tables.object),
            scale = fft.scale](const Call& call) { transform->run(call, scale); });
  constexpr std::int64_t most_short_elements = 2048;
  const FftSide input = side_of(d, true);
  if (input.counts[0] * input.counts[1] * input.counts[2] * fft.batch <= most_short_elements)
    plan.allow_runs_at_once();
}

}  // namespace plimsoll::detail::host_math
