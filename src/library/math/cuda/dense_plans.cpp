#include <fmt/core.h>

#include <algorithm>

#include "library/math/cuda/card.hpp"
#include "library/math/cuda/kernels.hpp"
#include "library/math/rows.hpp"
#include "support/base/error.hpp"

// The dense operations that are more than one plain call of cuBLAS.

namespace plimsoll::detail::nvidia {
namespace {

class ReductionPlan final : public CardPlan {
 public:
  ReductionPlan(Card& card, const math::Description& description) : CardPlan{card, description} {
    card.prepare_blas();
    const bool is_dot = d_.kind == math::Kind::dot;
    if (is_dot) {
      const std::string_view form = !is_complex(d_.scalar) ? "" : (d_.conjugates_x ? "c" : "u");
      dot_ = {Library::blas, d_.scalar, fmt::format("cublas?dot{}_v2_64", form)};
    } else {
      constexpr std::array names{"S", "D", "Sc", "Dz"};
      norm_ = {Library::blas, d_.scalar,
               fmt::format("cublas{}nrm2_v2_64", names[static_cast<std::size_t>(d_.scalar)])};
    }
    // One partial result for each block that can run at once.
    const std::int64_t blocks = card.resident_threads() / 128;
    const std::size_t bytes =
        is_dot ? bytes_of(d_.scalar, std::min(blocks, (d_.size + 127) / 128))
               : std::min(bytes_of(real_of(d_.scalar), blocks), bytes_of(d_.scalar, d_.size * 3));
    algorithms_ = {{"cublas", bytes}, {"one_block"}};
  }

 private:
  void launch(std::size_t algorithm, const Call& call) override {
    if (algorithm == 0) {
      const auto handle = card_.blas(call, algorithms_[0].scratch_bytes, CUBLAS_POINTER_MODE_DEVICE);
      const cublasStatus_t status =
          d_.kind == math::Kind::dot
              ? dot_.attempt(handle.handle, d_.size, doubles(call.x), d_.x_stride, doubles(call.y),
                             d_.y_stride, doubles(call.result))
              : norm_.attempt(handle.handle, d_.size, doubles(call.x), d_.x_stride, doubles(call.result));
      // A cuBLAS that wants more workspace refuses before it launches anything.
      if (status == CUBLAS_STATUS_SUCCESS) return;
    }
    kernels::reduce(stream_of(call), d_, call.x, call.y, call.result);
  }

  ByScalar<decltype(cublasDdot_64)> dot_;
  ByScalar<decltype(cublasDnrm2_64)> norm_;
};

/// cuBLAS has no batch of unequal sizes for these.
class BatchPlan final : public CardPlan {
 public:
  BatchPlan(Card& card, const math::Description& description)
      : CardPlan{card, {description.kind, description.scalar}}, table_{batch_table(description)} {
    std::int64_t most = 1;
    std::int64_t all = 0;
    for (const BatchEntry& entry : table_) {
      const std::int64_t tiles = (entry.height + kernels::batch_tile_rows - 1) / kernels::batch_tile_rows;
      most = std::max(most, tiles);
      all += tiles;
    }
    // One tall item must not give every other as many idle blocks.
    const std::int64_t fair = (((2 * all) + 4096) / std::ssize(table_)) + 1;
    tiles_ = static_cast<unsigned>(std::min({most, fair, std::int64_t{UINT16_MAX}}));
    algorithms_ = {{"tiles", 0, table_.size() * sizeof(BatchEntry)}};
  }

 private:
  void launch(std::size_t /*algorithm*/, const Call& call) override {
    // A larger copy from ordinary memory may wait for the stream.
    constexpr std::size_t piece_bytes = std::size_t{32} << 10U;
    const std::size_t bytes = call.kept == Kept::nothing ? algorithms_[0].state_bytes : 0;
    for (std::size_t done = 0; done < bytes; done += piece_bytes) {
      check(cudaMemcpyAsync(call.state + done, reinterpret_cast<const std::byte*>(table_.data()) + done,
                            std::min(piece_bytes, bytes - done), cudaMemcpyHostToDevice, stream_of(call)),
            "cudaMemcpyAsync");
    }
    kernels::batch_product(stream_of(call), d_.scalar, call.state, table_.size(), tiles_,
                           {call.alpha, call.beta, call.a, call.x, call.y});
  }

  std::vector<BatchEntry> table_;
  unsigned tiles_ = 1;
};

class FactorisationPlan final : public CardPlan {
 public:
  FactorisationPlan(Card& card, const math::Description& description) : CardPlan{card, description} {
    card.prepare_solver();
    cusolverDnParams_t parameters = nullptr;
    PLIMSOLL_CHECKED(solver, cusolverDnCreateParams, &parameters);
    parameters_.reset(parameters, PLIMSOLL_NVIDIA(solver, cusolverDnDestroyParams));
    const cudaDataType type = data_type(d_.scalar);
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    const auto handle = card.solver_for_queries();
    if (d_.kind == math::Kind::lu) {
      PLIMSOLL_CHECKED(solver, cusolverDnXgetrf_bufferSize, handle, parameters, d_.a.rows, d_.a.rows, type,
                       nullptr, d_.a.leading, type, &device_bytes, &host_bytes);
    } else {
      PLIMSOLL_CHECKED(solver, cusolverDnXpotrf_bufferSize, handle, parameters, fill_mode(d_.a), d_.a.rows,
                       type, nullptr, d_.a.leading, type, &device_bytes, &host_bytes);
    }
    host_scratch_.resize(host_bytes);
    algorithms_ = {{"cusolver", device_bytes}};
  }

 private:
  void launch(std::size_t /*algorithm*/, const Call& call) override {
    const cudaDataType type = data_type(d_.scalar);
    const std::size_t bytes = algorithms_[0].scratch_bytes;
    auto* status = static_cast<int*>(call.result);
    card_.with_solver(call.stream, [&](cusolverDnHandle_t handle) {
      if (d_.kind == math::Kind::lu) {
        PLIMSOLL_CHECKED(solver, cusolverDnXgetrf, handle, parameters_.get(), d_.a.rows, d_.a.rows, type,
                         call.a.values, d_.a.leading, static_cast<std::int64_t*>(call.pivots), type,
                         call.scratch, bytes, host_scratch_.data(), host_scratch_.size(), status);
      } else {
        PLIMSOLL_CHECKED(solver, cusolverDnXpotrf, handle, parameters_.get(), fill_mode(d_.a), d_.a.rows,
                         type, call.a.values, d_.a.leading, type, call.scratch, bytes, host_scratch_.data(),
                         host_scratch_.size(), status);
      }
    });
    // Queued work may use the host's scratch, which belongs to this plan.
    if (!host_scratch_.empty()) check(cudaStreamSynchronize(stream_of(call)), "cudaStreamSynchronize");
  }

  std::shared_ptr<cusolverDnParams> parameters_;
  std::vector<std::byte> host_scratch_;
};

}  // namespace

std::unique_ptr<Plan> plan_reduction(Card& card, const math::Description& description) {
  return std::make_unique<ReductionPlan>(card, description);
}

std::unique_ptr<Plan> plan_batch(Card& card, const math::Description& description) {
  return std::make_unique<BatchPlan>(card, description);
}

std::unique_ptr<Plan> plan_factorisation(Card& card, const math::Description& description) {
  return std::make_unique<FactorisationPlan>(card, description);
}

}  // namespace plimsoll::detail::nvidia
