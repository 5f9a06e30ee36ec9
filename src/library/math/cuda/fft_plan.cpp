#include <algorithm>
#include <optional>

#include "library/math/cuda/card.hpp"
#include "library/math/cuda/kernels.hpp"

namespace plimsoll::detail::nvidia {
namespace {

/// One side of a transform as cuFFT describes it: a box inside a larger one.
struct Embedding {
  std::array<long long, 3> sizes{};
  long long stride = 1;
  long long distance = 1;
};

/// Nothing if the strides do not nest, the last dimension innermost.
std::optional<Embedding> embed(const FftSide& side, std::size_t rank) {
  const auto& strides = side.strides.dimensions;
  Embedding embedding{{side.counts[0]}, strides[rank - 1], side.strides.batch};
  for (std::size_t i = 1; i < rank; ++i) {
    embedding.sizes[i] = strides[i - 1] / strides[i];
    if (strides[i - 1] % strides[i] != 0 || embedding.sizes[i] < side.counts[i]) return std::nullopt;
  }
  return embedding;
}

/// The same elements without gaps.
FftSide packed(FftSide side) {
  const auto [first, second, third] = side.counts;
  side.strides = {{second * third, third, 1}, first * second * third};
  return side;
}

/// A plan of cuFFT, which equal transforms share with its tables. A run sets its stream and work area.
struct Tables {
  std::mutex mutex;
  cufftHandle handle = 0;
  std::size_t work_bytes = 0;
};

/// A side that cuFFT cannot describe passes through the scratch.
class FftPlan final : public CardPlan {
 public:
  FftPlan(Card& card, const math::Description& description)
      : CardPlan{card, description}, sides_{side_of(d_, true), side_of(d_, false)} {
    const std::size_t rank = rank_of(d_.fft);
    const bool is_any_odd = !embed(sides_[0], rank) || !embed(sides_[1], rank);
    std::array<Embedding, 2> embeddings;
    FftCache::Key key{d_.fft.lengths.begin(), d_.fft.lengths.end()};
    key.push_back(d_.fft.batch);
    for (std::size_t i = 0; i < 2; ++i) {
      is_packed_[i] = d_.fft.in_place ? is_any_odd : !embed(sides_[i], rank);
      const Embedding& embedding = embeddings[i] =
          embed(is_packed_[i] ? packed(sides_[i]) : sides_[i], rank).value_or(Embedding{});
      key.insert(key.end(), embedding.sizes.begin(), embedding.sizes.end());
      key.insert(key.end(),
                 {embedding.stride, embedding.distance, static_cast<std::int64_t>(sides_[i].scalar)});
    }
    const VendorObject made = card.fft_tables(key, [&] { return make_tables(embeddings[0], embeddings[1]); });
    tables_ = std::static_pointer_cast<Tables>(made.object);

    WorkspaceLayout scratch;
    scratch.add(tables_->work_bytes);
    for (std::size_t i = 0; i < 2; ++i) {
      if (!is_packed_[i]) continue;
      offsets_[i] = scratch.add(bytes_of(sides_[i].scalar, packed(sides_[i]).strides.batch * d_.fft.batch),
                                workspace_alignment);
    }
    algorithms_ = {{.algorithm = "cufft", .scratch_bytes = scratch.bytes(), .vendor_bytes = made.bytes}};
  }

 private:
  [[nodiscard]] std::shared_ptr<void> make_tables(Embedding input, Embedding output) const {
    auto made = std::make_unique<Tables>();
    PLIMSOLL_CHECKED(fft, cufftCreate, &made->handle);
    // It frees its tables with cudaFree, which waits for the runs that use them.
    const auto tables = card_.own(made.release(), [](const Tables* owned) {
      PLIMSOLL_NVIDIA(fft, cufftDestroy)(owned->handle);
      delete owned;
    });
    PLIMSOLL_CHECKED(fft, cufftSetAutoAllocation, tables->handle, 0);
    std::array<long long, 3> lengths{};
    std::ranges::copy(d_.fft.lengths, lengths.begin());
    PLIMSOLL_CHECKED(fft, cufftXtMakePlanMany, tables->handle, static_cast<int>(rank_of(d_.fft)),
                     lengths.data(), input.sizes.data(), input.stride, input.distance,
                     data_type(sides_[0].scalar), output.sizes.data(), output.stride, output.distance,
                     data_type(sides_[1].scalar), d_.fft.batch, &tables->work_bytes,
                     data_type(complex_of(d_.scalar)));
    return tables;
  }

  void copy(const Call& call, const FftSide& to_side, void* to, const FftSide& from_side, const void* from,
            double factor) const {
    const auto loops = [](const std::array<std::int64_t, 3>& inner, std::int64_t outer) {
      return std::array{inner[0], inner[1], inner[2], outer};
    };
    kernels::copy_box(
        stream_of(call), to_side.scalar,
        {loops(to_side.counts, d_.fft.batch), loops(to_side.strides.dimensions, to_side.strides.batch),
         loops(from_side.strides.dimensions, from_side.strides.batch)},
        to, from, factor);
  }

  void launch(std::size_t /*algorithm*/, const Call& call) override {
    void* input = is_packed_[0] ? call.scratch + offsets_[0] : call.x;
    void* output = is_packed_[1] ? call.scratch + offsets_[1] : call.y;
    if (is_packed_[0]) copy(call, packed(sides_[0]), input, sides_[0], call.x, 1);
    {
      const std::lock_guard lock{tables_->mutex};
      PLIMSOLL_CHECKED(fft, cufftSetStream, tables_->handle, stream_of(call));
      if (tables_->work_bytes != 0) PLIMSOLL_CHECKED(fft, cufftSetWorkArea, tables_->handle, call.scratch);
      PLIMSOLL_CHECKED(fft, cufftXtExec, tables_->handle, input, output,
                       d_.fft.direction == math::Direction::forward ? CUFFT_FORWARD : CUFFT_INVERSE);
    }
    if (is_packed_[1] || d_.fft.scale != 1) {
      copy(call, sides_[1], call.y, is_packed_[1] ? packed(sides_[1]) : sides_[1], output, d_.fft.scale);
    }
  }

  // The input's, and the output's.
  std::array<FftSide, 2> sides_;
  std::array<bool, 2> is_packed_{};
  std::array<std::size_t, 2> offsets_{};
  std::shared_ptr<Tables> tables_;
};

}  // namespace

std::unique_ptr<Plan> plan_fft(Card& card, const math::Description& description) {
  return std::make_unique<FftPlan>(card, description);
}

}  // namespace plimsoll::detail::nvidia
