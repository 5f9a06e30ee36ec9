#pragma once

// The steps of the soak. Each checks its own results, and any may end early with OutOfMemory.

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <memory>
#include <mutex>
#include <numbers>
#include <numeric>
#include <optional>
#include <plimsoll/job.hpp>
#include <plimsoll/plimsoll.hpp>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace soak {

namespace pl = plimsoll;
namespace math = pl::math;
using namespace pl::literals;
using Bytes = std::vector<unsigned char>;
using Reals = std::vector<double>;

/// The budget, beyond what vendors' libraries keep.
constexpr std::size_t room_bytes = 96_MiB;
constexpr std::size_t largest_bytes = room_bytes / 3;
constexpr int dense_rows = 96, sparse_rows = 8192, fft_length = 4096;

inline void require(bool holds, const char* fault) {
  if (!holds) throw std::runtime_error{fault};
}

inline void require_same(const unsigned char* found, const unsigned char* expected, std::size_t bytes,
                         const std::string& what) {
  if (std::memcmp(found, expected, bytes) == 0) return;
  const auto offset = std::mismatch(found, found + bytes, expected).first - found;
  throw std::runtime_error{what + " is wrong at byte " + std::to_string(offset) + " of " +
                           std::to_string(bytes)};
}

/// A block that any thread may take, and what it should hold.
struct Parcel {
  pl::Block block;
  pl::Stream stream;
  const unsigned char* pattern = nullptr;
};

struct Tile {
  std::mutex mutex;
  pl::Buffer<unsigned char> buffer;
  Bytes model;
};

struct Operations {
  explicit Operations(const pl::Device& device)
      : gemm{device, math::gemm<double>(square, square, square)},
        lu{device, math::lu<double>(square)},
        lu_solve{device, math::lu_solve<double>(square, math::dense(dense_rows, 1))},
        spmv{device, math::spmv<double>(tree)},
        sptrsv{device, math::sptrsv<double>(tree.triangular(math::Triangle::lower))},
        fft{device, math::fft<std::complex<double>>({.lengths = {fft_length}})} {}

  static constexpr math::Matrix square = math::dense(dense_rows, dense_rows);
  static constexpr math::Matrix tree = math::csr(sparse_rows, sparse_rows, (2 * sparse_rows) - 1);
  math::Operation gemm, lu, lu_solve, spmv, sptrsv, fft;
};

struct World {
  pl::Device device;
  std::size_t budget_bytes = 0;
  /// Random and never changed, so that queued copies may read it at any time. A pattern is a stretch of it.
  Bytes tape;
  std::mutex parcels_mutex;
  std::array<Parcel, 16> parcels;
  std::array<Tile, 24> tiles;
  /// Keeps the vendors' handles and tables, which cannot be measured well while other threads allocate.
  std::optional<Operations> operations;
};

/// One thread's streams and choices.
class Worker {
 public:
  Worker(World& world, std::size_t seed) : world_{world}, device_{world.device}, random_{seed} {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  void renew_stream() { streams_.at(below(2)) = device_.make_stream(); }

  void pass_block() {
    const pl::Stream& stream = any_stream();
    const std::size_t bytes = any_size();
    Parcel parcel{device_.allocate_block(bytes, stream, {.label = "parcel"}), stream, any_pattern(bytes)};
    stream.copy(parcel.block, parcel.pattern, bytes);
    {
      const std::lock_guard lock{world_.parcels_mutex};
      std::swap(parcel, world_.parcels.at(below(world_.parcels.size())));
    }
    receive(parcel);
  }

  /// The free comes before the wait, so the copy is right only if the declared use holds the block back.
  void receive(const Parcel& parcel) {
    if (parcel.pattern == nullptr) return;
    const pl::Stream& stream = any_stream();
    stream.wait_for(parcel.stream);
    device_.declare_use(parcel.block, stream);
    stream.copy(landing_.data(), parcel.block, parcel.block.bytes);
    device_.deallocate(parcel.block, parcel.stream);
    try {
      scribble(parcel.stream, parcel.block.bytes);
    } catch (const pl::OutOfMemory&) {  // NOLINT(bugprone-empty-catch): the parcel is still to be checked.
    }
    stream.synchronize();
    require_same(landing_.data(), parcel.pattern, parcel.block.bytes, "a block");
  }

  void churn() {
    for (int round = 0; round < 4; ++round) scribble(any_stream(), any_size());
  }

  /// Every other tile starts on the device, and so spills to memory of Plimsoll's.
  void remake_tile(std::size_t index) {
    Tile& tile = world_.tiles.at(index);
    const std::size_t bytes = 2_MiB + (index * 350'001);
    const unsigned char* pattern = any_pattern(bytes);
    const pl::Stream& stream = any_stream();
    using Buffer = pl::Buffer<unsigned char>;
    Buffer fresh = index % 2 == 0 ? Buffer::copy_of(pattern, bytes) : Buffer::uninitialized(bytes, stream);
    if (index % 2 != 0) fresh.copy_from(pattern, stream);
    tile.buffer = std::move(fresh);
    tile.model.assign(pattern, pattern + bytes);
  }

  static void check_tile(const Tile& tile) {
    require_same(tile.buffer.read_host().data(), tile.model.data(), tile.model.size(), "a buffer");
  }

  void use_buffer() {
    const std::size_t index = below(world_.tiles.size());
    Tile& tile = world_.tiles.at(index);
    const std::lock_guard lock{tile.mutex};
    const pl::Stream& stream = any_stream();
    const std::size_t step = device_.info().has_pointers ? 1 : 4_KiB;
    const std::size_t first = below(tile.model.size() / 2) / step * step;
    const std::size_t half = 1 + below(tile.model.size() / 4);
    const pl::Part part{first, 2 * half};
    unsigned char* model = tile.model.data() + first;
    if (const std::size_t choice = below(16); choice < 3) {
      const unsigned char* value = any_pattern(1);
      stream.fill(tile.buffer.write(stream, {first, half / 8 + 1}), value, 1, half / 8 + 1);
      std::memset(model, *value, half / 8 + 1);
    } else if (choice < 8) {
      const auto view = tile.buffer.read_write(stream, part);
      stream.copy({view.block(), half}, view.block(), half);
      std::memcpy(model + half, model, half);
    } else if (choice < 10) {
      const unsigned char* pattern = any_pattern(part.count);
      tile.buffer.copy_from(pattern, stream, part);
      std::memcpy(model, pattern, part.count);
    } else if (choice < 11) {
      const unsigned char* pattern = any_pattern(part.count);
      std::memcpy(tile.buffer.write_host(part).data(), pattern, part.count);
      std::memcpy(model, pattern, part.count);
    } else {
      check_tile(tile);
      if (choice == 15) remake_tile(index);
    }
  }

  // All inputs are small whole numbers, so products and sums are exact in any order.

  void dense() {
    Reals a = any_reals(std::size_t{dense_rows} * dense_rows);
    for (std::size_t at = 0; at < a.size(); at += dense_rows + 1) a[at] = 8 * dense_rows;  // Dominant.
    const Reals b = any_reals(a.size()), x = any_reals(dense_rows);
    pl::Buffer left{Reals{a}}, right{Reals{b}}, product{Reals(a.size())}, solution{times(a, x)};
    pl::Buffer pivots{std::vector<std::int64_t>(dense_rows)};
    run(operations().gemm, {.a = left, .b = right, .c = product});
    run(operations().lu, {.a = left, .pivots = pivots});
    run(operations().lu_solve, {.a = left, .b = solution, .pivots = pivots});
    Reals probe(dense_rows);
    std::iota(probe.begin(), probe.end(), 1);
    require(times(product.take_vector(), probe) == times(a, times(b, probe)), "gemm is wrong");
    const auto is_near = [](double found, double exact) { return std::abs(found - exact) < 1e-10; };
    require(std::ranges::equal(solution.take_vector(), x, is_near), "the solve by LU is wrong");
  }

  void sparse() {
    const Reals x = any_reals(sparse_rows), weights = any_reals(sparse_rows);
    std::vector<int> starts{0, 1}, indices{0};
    Reals entries{1}, expected = x;
    for (int row = 1; row < sparse_rows; ++row) {
      const auto at = static_cast<std::size_t>(row);
      indices.insert(indices.end(), {row / 2, row});
      entries.insert(entries.end(), {weights[at], 1});
      starts.push_back((2 * row) + 1);
      expected[at] += weights[at] * x[at / 2];
    }
    const pl::Buffer offsets{std::move(starts)}, columns{std::move(indices)};
    pl::Buffer values{std::move(entries)}, input{Reals{x}}, y{Reals(sparse_rows)}, back{Reals(sparse_rows)};
    run(operations().spmv, {.a = {offsets, columns, values}, .x = input, .y = y});
    run(operations().sptrsv, {.a = {offsets, columns, values}, .x = y, .y = back});
    require(y.take_vector() == expected, "spmv is wrong");
    require(back.take_vector() == x, "sptrsv is wrong");
  }

  void transform() {
    std::vector<std::complex<double>> impulse(fft_length);
    const std::size_t place = below(fft_length);
    pl::Buffer y{std::vector{impulse}};
    impulse[place] = 1;
    const pl::Buffer x{std::move(impulse)};
    run(operations().fft, {.x = x, .y = y});
    const auto found = y.read_host();
    for (std::size_t k = 0; k < fft_length; ++k) {
      const double turns = static_cast<double>(place * k % fft_length) / fft_length;
      require(std::abs(found[k] - std::polar(1.0, -2 * std::numbers::pi * turns)) < 1e-10, "fft is wrong");
    }
  }

  void job() {
    const std::size_t count = 1 + below(200'000);
    const auto size = static_cast<std::int64_t>(count);
    const auto& [left, right] = streams_;
    pl::Job steps{device_};
    const auto x = steps.input<double>("x", count), sum = steps.output<double>("sum", 1);
    const auto y = steps.temporary<double>("y", count), z = steps.temporary<double>("z", count);
    steps.fill(right, y, 3);
    steps.copy(left, z, x);
    steps.add(right, math::axpy<double>(size), {.x = x, .y = y});
    steps.add(left, math::dot<double>(size), {.x = y, .y = z, .result = sum});
    steps.reserve(left);
    for (int round = 0; round < 2; ++round) {
      const auto value = static_cast<double>(1 + below(1000));
      double found = 0;
      left.fill(steps.data(x), value, count);
      steps.run(left);
      left.copy(&found, steps.data(sum), sizeof found);
      left.synchronize();
      require(found == (value + 3) * value * static_cast<double>(count), "the job's sum is wrong");
    }
  }

  void trim() { device_.trim({.keep_bytes = below(room_bytes), .wait = below(2) == 0}); }
  void change_budget() { device_.set_budget(world_.budget_bytes - below(room_bytes / 3)); }

 private:
  const pl::Stream& any_stream() { return streams_.at(below(2)); }
  const unsigned char* any_pattern(std::size_t bytes) {
    return &world_.tape[below(world_.tape.size() - bytes)];
  }
  /// Each power of two is as likely as any other.
  std::size_t any_size() { return 1 + below(largest_bytes >> below(24)); }

  Reals any_reals(std::size_t count) {
    Reals values(count);
    for (double& value : values) value = static_cast<double>(below(7)) - 3;
    return values;
  }

  static Reals times(const Reals& matrix, const Reals& x) {
    Reals y(x.size());
    for (std::size_t at = 0; at < matrix.size(); ++at) y[at % x.size()] += matrix[at] * x[at / x.size()];
    return y;
  }

  /// Nobody waits for this fill, so it ruins whatever is given the memory too early.
  void scribble(const pl::Stream& stream, std::size_t bytes) {
    const pl::Block block = device_.allocate_block(bytes, stream, {.avoid_stream_waits = below(8) == 0});
    stream.fill(block, any_pattern(1), 1, bytes);
    device_.deallocate(block, stream);
  }

  Operations& operations() {
    if (!operations_ || below(64) == 0) operations_ = std::make_unique<Operations>(device_);
    return *operations_;
  }

  void run(math::Operation& operation, const math::Arguments& arguments) {
    const pl::Stream& stream = any_stream();
    const math::Needs needs = operation.needs();
    pl::Array<std::byte> scratch{device_, needs.scratch_bytes, stream},
        state{device_, needs.state_bytes, stream};
    operation.drop_state();  // New state may lie where the last did.
    operation.run(stream, arguments, {.scratch = scratch, .state = state});
  }

  World& world_;
  pl::Device device_;
  std::mt19937_64 random_;
  std::array<pl::Stream, 2> streams_{device_.make_stream(), device_.make_stream()};
  Bytes landing_ = Bytes(largest_bytes);
  std::unique_ptr<Operations> operations_;
};

}  // namespace soak
