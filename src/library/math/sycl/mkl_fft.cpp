#include <plimsoll/onemkl.hpp>

#include "library/driver/sycl/module/sycl_queue.hpp"
#include "library/math/sycl/mkl_errors.hpp"
#include "library/math/sycl/mkl_memory.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

namespace dft = oneapi::mkl::dft;

std::vector<std::int64_t> first_of(const std::array<std::int64_t, 3>& values, std::size_t count) {
  return {values.begin(), values.begin() + static_cast<std::ptrdiff_t>(count)};
}

/// oneMKL ties a descriptor to one queue, and an operation may run on any, so each has a queue of its own.
/// That is in order: an out-of-order queue remembers every host_task until someone waits for all of it.
///
/// Equal transforms therefore do not go through an FftCache. In one queue, a run that waits for the program
/// would hold up the runs of other operations on other streams. On a GPU the tables are in the state anyway.
template <class Real, dft::domain Domain>
class Transform {
 public:
  Transform(const sycl::queue& like, const math::Fft& fft)
      : queue_{SyclQueue::create({like.get_device(), like.get_context()})},
        descriptor_{first_of(fft.lengths, rank_of(fft))},
        is_forward_{fft.direction == math::Direction::forward},
        is_in_place_{fft.in_place} {
    using enum dft::config_param;
    descriptor_.set_value(PLACEMENT,
                          is_in_place_ ? dft::config_value::INPLACE : dft::config_value::NOT_INPLACE);
    descriptor_.set_value(NUMBER_OF_TRANSFORMS, fft.batch);
    descriptor_.set_value(is_forward_ ? FORWARD_SCALE : BACKWARD_SCALE, fft.scale);
    const auto describe = [&](const math::FftStrides& side, dft::config_param strides,
                              dft::config_param distance) {
      std::vector<std::int64_t> offset_and_strides = first_of(side.dimensions, rank_of(fft));
      offset_and_strides.insert(offset_and_strides.begin(), 0);
      descriptor_.set_value(strides, offset_and_strides);
      descriptor_.set_value(distance, side.batch);
    };
    describe(is_forward_ ? fft.input : fft.output, FWD_STRIDES, FWD_DISTANCE);
    describe(is_forward_ ? fft.output : fft.input, BWD_STRIDES, BWD_DISTANCE);
    workspace_bytes_ = commit_without_workspace(descriptor_, *queue_);
  }

  Transform(const Transform&) = delete;
  Transform& operator=(const Transform&) = delete;
  ~Transform() {
    attempt([&] {
      const SyclPlace place{queue_->get_device(), queue_->get_context()};
      wait_for(last_run_, &place);
    });
  }

  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return workspace_bytes_; }

  sycl::event submit(const Call& call, const Events& after) {
    queue_->report_failure();
    if (workspace_bytes_ != 0 && call.kept == Kept::nothing) attach(call.state, after);
    last_run_ = std::make_shared<sycl::event>(compute(call, after));
    return *last_run_;
  }

 private:
  using Spectrum = std::complex<Real>;
  using Signal = std::conditional_t<Domain == dft::domain::REAL, Real, Spectrum>;

  /// oneMKL writes tables into the workspace, with kernels that wait only for the descriptor's queue. So that
  /// queue first waits until the memory is ours.
  void attach(std::byte* state, const Events& after) {
    queue_->barrier(after);
    descriptor_.set_workspace(reinterpret_cast<Real*>(state));
  }

  sycl::event compute(const Call& call, const Events& after) {
    auto* const signal = static_cast<Signal*>(is_forward_ ? call.x : call.y);
    auto* const spectrum = static_cast<Spectrum*>(is_forward_ ? call.y : call.x);
    if (is_in_place_) {
      return is_forward_ ? dft::compute_forward(descriptor_, signal, after)
                         : dft::compute_backward(descriptor_, signal, after);
    }
    return is_forward_ ? dft::compute_forward(descriptor_, signal, spectrum, after)
                       : dft::compute_backward(descriptor_, spectrum, signal, after);
  }

  std::shared_ptr<SyclQueue> queue_;
  dft::descriptor<std::is_same_v<Real, float> ? dft::precision::SINGLE : dft::precision::DOUBLE, Domain>
      descriptor_;
  bool is_forward_;
  bool is_in_place_;
  std::size_t workspace_bytes_ = 0;
  SyclEvent last_run_;
};

template <class Real, dft::domain Domain>
void add_transform(ChainedPlan& plan, const SyclDevice& target, const math::Fft& fft) {
  using Made = Transform<Real, Domain>;
  onemkl::Need need;
  const VendorObject made = target.services.set_up("oneMKL FFT tables", [&] {
    std::shared_ptr<Made> transform;
    const auto make = [&] {
      transform = sycl_runtime::checked("set an FFT up", [&] {
        return in_mkl([&] { return sycl_runtime::own<Made>(target.default_queue(), fft); });
      });
    };
    // On a processor the tables come from malloc, where set_up sees them.
    if (target.is_cpu) {
      make();
    } else {
      need = set_up_in_heap(target, make);
    }
    return transform;
  });
  const auto transform = std::static_pointer_cast<Made>(made.object);
  plan.add({.algorithm = "onemkl",
            .state_bytes = transform->workspace_bytes(),
            .vendor_bytes = made.bytes + need.workspace_bytes + need.shared_bytes + need.buffer_bytes},
           [transform, &target](Chain& chain, const Call& call) {
             const auto submit = [&] {
               chain.then([&](const Events& after) {
                 return in_mkl([&] { return transform->submit(call, after); });
               });
             };
             chain.spell_out();
             run_in_scratch(target, chain, {}, submit);
             chain.rejoin();
           });
}

}  // namespace

void plan_fft(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  with_type(d.scalar, [&]<class T>(T) {
    if constexpr (is_complex_number<T>) {
      add_transform<decltype(T::re), dft::domain::COMPLEX>(plan, target, d.fft);
    } else {
      add_transform<T, dft::domain::REAL>(plan, target, d.fft);
    }
  });
}

}  // namespace plimsoll::detail::sycl_math
