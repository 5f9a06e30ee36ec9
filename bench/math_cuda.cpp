// Math on CUDA against the vendors' own calls: time, workspace, allocations, and a loop that never waits.
//
// Usage: bench_math_cuda

#include <cupti.h>
#include <fmt/format.h>

#include <atomic>

#include "cuda_math_cases.hpp"
#include "harness.hpp"
#include "process_status.hpp"

namespace bench {
namespace {

using Work = std::function<void()>;

/// The least time of each, in microseconds a call. They take turns, so that drift touches all alike.
std::vector<double> race(const pl::Stream& stream, const std::vector<Work>& works, int calls, int rounds) {
  std::vector<double> least(works.size(), 1e300);
  for (int round = 0; round <= rounds; ++round) {
    for (std::size_t i = 0; i < works.size(); ++i) {
      const double seconds = seconds_of([&] {
        for (int call = 0; call < calls; ++call) works[i]();
        stream.synchronize();
      });
      if (round != 0) least[i] = std::min(least[i], seconds * 1e6 / calls);
    }
  }
  return least;
}

bool has_stages(const MathCase& each) {
  return each.description.kind == math::Kind::spgemm || each.description.kind == math::Kind::spadd;
}

/// An operation in the caller's workspace.
struct Ready {
  Ready(const pl::Stream& on, const MathCase& each,
        const math::Options& options = {.assumes_unchanged = true})
      : stream{on},
        arguments{each.arguments},
        operation{on.device(), each.description, options},
        scratch{on.device(), operation.needs().scratch_bytes, on},
        state{on.device(), operation.needs().state_bytes, on},
        is_staged{has_stages(each)} {}

  void start() {
    if (is_staged) (void)operation.count(stream, arguments, workspace);
    run();
  }
  void run() { operation.run(stream, arguments, workspace); }

  pl::Stream stream;
  math::Arguments arguments;
  math::Operation operation;
  pl::Array<std::byte> scratch;
  pl::Array<std::byte> state;
  math::Workspace workspace{scratch, state};
  bool is_staged;
};

/// The bytes up to the last that a first run changes.
std::size_t touched_bytes(Ready& ready) {
  constexpr std::byte junk{0xA5};
  for (auto* part : {&ready.scratch, &ready.state}) ready.stream.fill(part->data(), junk, part->size());
  ready.start();
  std::size_t bytes = 0;
  for (auto* part : {&ready.scratch, &ready.state}) {
    std::vector<std::byte> copy(part->size());
    ready.stream.copy(copy.data(), part->data(), copy.size());
    ready.stream.synchronize();
    bytes +=
        static_cast<std::size_t>(copy.rend() - std::ranges::find_if(copy.rbegin(), copy.rend(),
                                                                    [&](std::byte b) { return b != junk; }));
  }
  return bytes;
}

void compare_times(const pl::Stream& stream, const std::vector<MathCase>& large,
                   const std::vector<MathCase>& small) {
  fmt::print(
      "| Operation | Algorithm | Large, µs | Over direct | Smallest, µs | More than direct | Queried bytes | "
      "Written |\n"
      "|---|---|---|---|---|---|---|---|\n");
  for (std::size_t i = 0; i < large.size(); ++i) {
    const auto time = [&](Ready& ready, const Work& direct, int calls, int rounds) {
      std::vector<Work> works{[&] { ready.run(); }};
      if (direct) works.push_back(direct);
      return race(stream, works, calls, rounds);
    };
    Ready big{stream, large[i]};
    const std::size_t touched = touched_bytes(big);
    const auto slow = time(big, large[i].direct, 4, 5);
    Ready tiny{stream, small[i]};
    tiny.start();
    const auto quick = time(tiny, small[i].direct, 50, 100);
    fmt::print("| {} | {} | {:.0f} | {} | {:.1f} | {} | {} | {} |\n", large[i].name,
               big.operation.needs().algorithm, slow[0],
               slow.size() == 2 ? fmt::format("{:.3f}", slow[0] / slow[1]) : "", quick[0],
               quick.size() == 2 ? fmt::format("{:.2f}", quick[0] - quick[1]) : "",
               big.scratch.size() + big.state.size(), touched);
  }
}

/// What it costs that nothing is known of a matrix: it is checked in each run, and no state serves twice.
void compare_promises(const pl::Stream& stream, const std::vector<MathCase>& large,
                      const std::vector<MathCase>& small) {
  fmt::print(
      "\n| Operation | Large, µs | With the promise | Smallest, µs | With the promise "
      "|\n|---|---|---|---|---|\n");
  const auto time = [&](const MathCase& each, int calls, int rounds) {
    Ready plain{stream, each, {}};
    Ready promised{stream, each};
    plain.start();
    promised.start();
    return race(stream, {[&] { plain.run(); }, [&] { promised.run(); }}, calls, rounds);
  };
  for (std::size_t i = 0; i < large.size(); ++i) {
    if (!large[i].description.a.is_sparse && large[i].description.kind != math::Kind::trsv) continue;
    const auto slow = time(large[i], 4, 3);
    const auto quick = time(small[i], 50, 50);
    fmt::print("| {} | {:.0f} | {:.0f} | {:.1f} | {:.1f} |\n", large[i].name, slow[0], slow[1], quick[0],
               quick[1]);
  }
}

void compare_algorithms(const pl::Stream& stream, const std::vector<MathCase>& cases) {
  fmt::print("\n| Operation | Each algorithm: µs of a first run, µs of a later one, bytes |\n|---|---|\n");
  for (const MathCase& each : cases) {
    const auto algorithms = math::Operation{stream.device(), each.description}.algorithms();
    if (algorithms.size() == 1) continue;
    std::vector<std::string> cells;
    for (const math::Needs& needs : algorithms) {
      Ready ready{stream,
                  each,
                  {.algorithm = needs.algorithm, .checks = math::Checks::none, .assumes_unchanged = true}};
      const Work afresh = [&] {
        ready.operation.drop_state();
        ready.start();
      };
      const double first = race(stream, {afresh}, 1, 1)[0];
      cells.push_back(fmt::format("{} {:.0f}, {:.0f}, {}", needs.algorithm, first,
                                  race(stream, {[&] { ready.run(); }}, 1, 2)[0],
                                  needs.scratch_bytes + needs.state_bytes));
    }
    fmt::print("| {} | {} |\n", each.name, fmt::join(cells, "; "));
  }
}

void CUPTIAPI count_call(void* count, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                         const void* data) {
  if (static_cast<const CUpti_CallbackData*>(data)->callbackSite == CUPTI_API_ENTER)
    ++*static_cast<std::atomic<int>*>(count);
}

/// Counts the driver's calls that take device memory, whoever makes them. It slows launches, so it comes
/// last.
void count_allocations(const pl::Stream& stream, const std::vector<MathCase>& cases) {
  std::atomic<int> calls{0};
  CUpti_SubscriberHandle subscriber = nullptr;
  check_vendor(cuptiSubscribe(&subscriber, count_call, &calls));
  for (const auto id :
       {CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2,
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged, CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync,
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz, CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync,
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz, CUPTI_DRIVER_TRACE_CBID_cuMemCreate}) {
    check_vendor(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id));
  }
  void* control = nullptr;
  check(cudaMalloc(&control, 1));
  check(cudaFree(control));
  if (calls != 1) throw std::runtime_error{"CUPTI did not see a cudaMalloc"};

  int runs = 0;
  int all = 0;
  for (const MathCase& each : cases) {
    for (const math::Needs& needs : math::Operation{stream.device(), each.description}.algorithms()) {
      Ready ready{stream, each, {.algorithm = needs.algorithm, .assumes_unchanged = true}};
      calls = 0;
      ready.start();
      ready.run();
      ready.operation.values_changed();
      ready.run();
      stream.synchronize();
      if (calls != 0) fmt::print("\n{} by {} allocated {} times.", each.name, needs.algorithm, calls.load());
      all += calls;
      runs += 3;
    }
  }
  check_vendor(cuptiUnsubscribe(subscriber));
  fmt::print("\nDevice allocations in {} runs (first, second and with new values, by every algorithm): {}\n",
             runs, all);
}

template <class T>
std::vector<T> download(const pl::Stream& stream, const T* values, std::int64_t count) {
  std::vector<T> copy(static_cast<std::size_t>(count));
  stream.copy(copy.data(), values, copy.size() * sizeof(T));
  stream.synchronize();
  return copy;
}

/// cuSPARSE's default, with its buffers at hand, against Plimsoll with a tenth of them. Both count and fill.
void square_in_little_memory(const pl::Stream& stream, const GeneratedMatrix& generated) {
  CudaWorkbench on{stream};
  const DeviceCsr a = on.upload(generated);
  const auto offsets = [&] { return on.room<int>(generated.row_offsets.size()); };
  DeviceCsr theirs{a.rows, 0, offsets()};
  std::array<std::size_t, 2> bytes{};
  std::array<void*, 2> buffers{};
  auto* of_a = on.describe(a);
  const Work direct = [&] {
    auto* of_c = on.describe({a.rows, 0, theirs.row_offsets});
    auto* product = on.make(cusparseSpGEMM_createDescr, cusparseSpGEMM_destroyDescr);
    const auto step = [&](auto function, auto... last) {
      check_vendor(function(on.sparse, plain, plain, &one, of_a, of_a, &zero, of_c, CUDA_R_64F,
                            CUSPARSE_SPGEMM_DEFAULT, product, last...));
    };
    for (std::size_t i = 0; i < 2; ++i) {
      const auto function = i == 0 ? cusparseSpGEMM_workEstimation : cusparseSpGEMM_compute;
      step(function, &bytes[i], nullptr);
      if (buffers[i] == nullptr) buffers[i] = on.room(bytes[i]);
      step(function, &bytes[i], buffers[i]);
    }
    std::int64_t size = 0;
    std::int64_t nonzeros = 0;
    check_vendor(cusparseSpMatGetSize(of_c, &size, &size, &nonzeros));
    if (std::exchange(theirs.nonzeros, static_cast<int>(nonzeros)) == 0) {
      theirs.columns = on.room<int>(static_cast<std::size_t>(nonzeros));
      theirs.values = on.room<double>(static_cast<std::size_t>(nonzeros));
    }
    check_vendor(cusparseCsrSetPointers(of_c, theirs.row_offsets, theirs.columns, theirs.values));
    step(cusparseSpGEMM_copy);
  };
  direct();

  const auto count = static_cast<std::size_t>(theirs.nonzeros);
  const DeviceCsr ours{a.rows, theirs.nonzeros, offsets(), on.room<int>(count), on.room<double>(count)};
  Ready ready{stream,
              {"",
               math::spgemm<double>(a.shape(), a.shape()),
               {.a = a.arrays(), .b = a.arrays(), .c = ours.arrays()}},
              {.limit_bytes = (bytes[0] + bytes[1]) / 10, .assumes_unchanged = true}};
  if (ready.operation.count(stream, ready.arguments) != theirs.nonzeros)
    throw std::runtime_error{"the counts differ"};
  const auto times = race(stream, {[&] { ready.start(); }, direct}, 1, 3);
  const auto is_close = [](double x, double y) { return std::abs(x - y) <= 1e-10 * (1 + std::abs(y)); };
  if (download(stream, ours.columns, ours.nonzeros) != download(stream, theirs.columns, ours.nonzeros) ||
      !std::ranges::equal(download(stream, ours.values, ours.nonzeros),
                          download(stream, theirs.values, ours.nonzeros), is_close)) {
    throw std::runtime_error{"the products differ"};
  }
  double products = 0;
  for (const int column : generated.columns) {
    const auto row = static_cast<std::size_t>(column);
    products += generated.row_offsets[row + 1] - generated.row_offsets[row];
  }
  fmt::print("| {} | {:.1e} | {} | {} | {:.1f} | {:.2f} |\n", generated.name, products,
             pl::format_size(bytes[0] + bytes[1]), pl::format_size(ready.scratch.size() + ready.state.size()),
             times[0] / 1e3, times[0] / times[1]);
}

GeneratedMatrix box_stencil_matrix(int side) {
  return generate_matrix("27-point stencil", side * side * side, [&](int row, auto& list) {
    for (int i = 0; i < 27; ++i)
      list.push_back(row + ((i % 3) - 1) + (((i / 3 % 3) - 1) * side) + (((i / 9) - 1) * side * side));
  });
}

/// What a transpose costs depends on the pattern, and the large case is only a stencil.
std::vector<MathCase> with_more_transposes(CudaWorkbench& on, std::vector<MathCase> cases) {
  for (const GeneratedMatrix& generated : {random_matrix(2'000'000, 8, 4), power_law_matrix(1'500'000, 3)}) {
    const DeviceCsr a = on.upload(generated);
    cases.push_back({"sptranspose, " + generated.name,
                     math::sptranspose<double>(a.shape()),
                     {.a = a.arrays(), .c = on.upload(generated).arrays()}});
  }
  return cases;
}

void transform_without_waiting(const pl::Stream& stream) {
  constexpr int transforms = 524'288;
  const pl::Device device = stream.device();
  pl::Array<float> x{device, 1024, stream};
  pl::Array<std::complex<float>> y{device, 513, stream};
  stream.fill(x.data(), 1, x.size());
  math::Operation fft{device, math::fft<float>({{1024}})};
  fft.run(stream, {.x = x, .y = y});
  stream.synchronize();
  const auto levels = [&] {
    const pl::Statistics now = device.statistics();
    return std::array{static_cast<double>(status_bytes("VmRSS:")),
                      static_cast<double>(now.held_bytes + now.outside_bytes)};
  };
  const auto before = levels();
  std::array<double, 2> growth{};
  for (int done = 1; done <= transforms; ++done) {
    fft.run(stream, {.x = x, .y = y});
    if (done % 8192 != 0) continue;
    const auto now = levels();
    for (std::size_t i = 0; i < 2; ++i) growth[i] = std::max(growth[i], (now[i] - before[i]) / (1 << 20));
  }
  stream.synchronize();
  fmt::print("\n{} transforms without a wait grew the process by {:.1f} MiB, and the device by {:.1f} MiB.\n",
             transforms, growth[0], growth[1]);
}

void measure() {
  const pl::Stream stream = pl::Device::open("cuda:0").make_stream();
  fmt::print("{}\n\n", stream.device().info().product);
  CudaWorkbench on{stream};
  std::vector<MathCase> large = all_cases(on, true);
  const std::vector<MathCase> small = all_cases(on, false);
  compare_times(stream, large, small);
  compare_promises(stream, large, small);
  compare_algorithms(stream, with_more_transposes(on, large));

  fmt::print(
      "\n| Matrix squared | Products | cuSPARSE asks | Plimsoll uses | ms | Over cuSPARSE "
      "|\n|---|---|---|---|---|---|\n");
  square_in_little_memory(stream, poisson_matrix(3, 2'200'000));
  square_in_little_memory(stream, box_stencil_matrix(56));
  square_in_little_memory(stream, random_matrix(420'000, 16, 1));
  square_in_little_memory(stream, random_matrix(12'000, 100, 2));
  square_in_little_memory(stream, power_law_matrix(1'500'000, 3));
  transform_without_waiting(stream);
  std::ranges::copy(small, std::back_inserter(large));
  count_allocations(stream, large);
}

}  // namespace
}  // namespace bench

int main() try { bench::measure(); } catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
