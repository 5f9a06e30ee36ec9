// The program takes the library's place, and uses the gate as a pager would. The budget is 256 MiB.

#include <sys/wait.h>

#include <algorithm>
#include <vector>

#include "support/trace/tracer_link.hpp"
#include "tracer/cuda/paging/program.hpp"

namespace plimsoll::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Numbers = std::vector<std::uint64_t>;
using Ranges = std::vector<Range>;

constexpr auto ample_patience = 60s;
constexpr const char* first_card = "cuda:0";

detail::TracerLink& tracer() {
  static auto* const find =
      reinterpret_cast<decltype(&plimsoll_tracer_link)>(dlsym(RTLD_DEFAULT, "plimsoll_tracer_link"));
  expect(find != nullptr);
  return *find(PLIMSOLL_VERSION);
}

/// Makes or releases a page as a heap does.
template <class Call>
cu::Result as_heap(const Call& call) {
  tracer().count_heap_calls(1);
  const cu::Result result = call();
  tracer().count_heap_calls(-1);
  return result;
}

cu::Result create_own_page(std::uint64_t& page, std::size_t mebibytes, int location) {
  const cu::AllocationProperties properties{.location = {location, 0}};
  return as_heap([&] { return cuMemCreate(&page, mebibytes * mebibyte, &properties, 0); });
}

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is final.
struct NotingPager final : detail::PagerLink {
  static constexpr std::size_t page_mebibytes = 32;

  struct Shown {
    std::uint64_t kernel = 0;
    Numbers words{};
    Ranges ranges{};
    bool operator==(const Shown&) const = default;
  };

  NotingPager() { gate().add_pager(first_card, *this); }
  NotingPager(const NotingPager&) = delete;
  NotingPager& operator=(const NotingPager&) = delete;
  ~NotingPager() { gate().remove_pager(*this); }

  bool before_submission(const detail::Submission& submission) noexcept override {
    const auto [kernel, words, ranges] = submission;
    shown.push_back({kernel, {words.begin(), words.end()}, {ranges.begin(), ranges.end()}});
    if (on_submission) on_submission();
    return wants_durations;
  }
  void note_duration(std::uint64_t kernel, std::chrono::nanoseconds duration) noexcept override {
    expect(duration > 0ns && duration < ample_patience);
    timed.push_back(kernel);
  }
  Range block_around(Address address) noexcept override { return block.contains(address) ? block : Range{}; }
  void pin(Address address) noexcept override {
    expect(block.contains(address));
    ++pin_count;
  }
  std::size_t lend(std::size_t /*bytes*/, std::uint64_t /*submissions*/) noexcept override { return 0; }
  std::size_t give_back(std::size_t bytes, bool may_evict) noexcept override {
    std::size_t given_bytes = 0;
    for (; given_bytes < bytes && pages.size() > (may_evict ? 0 : live_count); pages.pop_back()) {
      check(as_heap([&] { return cuMemRelease(pages.back()); }));
      given_bytes += page_mebibytes * mebibyte;
      evicted_count += may_evict ? 1 : 0;
    }
    return given_bytes;
  }

  bool was_shown(const std::vector<Shown>& expected) { return std::exchange(shown, {}) == expected; }

  std::function<void()> on_submission;
  bool wants_durations = false;
  Range block;
  /// The first `live_count` go only by eviction.
  Numbers pages;
  std::size_t live_count = 0;

  std::vector<Shown> shown;
  Numbers timed;
  std::size_t pin_count = 0;
  std::size_t evicted_count = 0;
};

void beside(const std::function<void()>& work) {
  std::thread{[&] {
    use_device(0);
    work();
  }}.join();
}

/// The trace gets one fill, that of the other thread.
void hold_other_threads() {
  const cu::Pointer block = take(2);
  const cu::Pointer spare = take(2);
  cu::Handle stream = new_stream();
  const SlowWork work;
  expect(gate().close(ample_patience) && work.is_done);
  expect(!gate().close(ample_patience));
  check(cuMemsetD8Async(block, 1, 16, stream));
  beside([&] {
    expect(!gate().close(1ms));
    check(cuStreamSynchronize(stream));
    check(cuMemFree_v2(spare));
  });

  std::atomic<int> passed_count{0};
  const auto start = [&](auto call) {
    return std::jthread{[&passed_count, call] {
      use_device(0);
      check(call());
      ++passed_count;
    }};
  };
  int type = 0;
  const std::array threads{start([&] { return cuMemsetD8Async(block, 2, 16, stream); }), start([&] {
                             return cuPointerGetAttribute(&type, cu::pointer_memory_type, block);
                           })};
  std::this_thread::sleep_for(100ms);
  expect(passed_count == 0);
  gate().open();
}

void wait_for_the_other_card() {
  use_device(1);
  const SlowWork work;
  check(cuStreamDestroy_v2(work.stream));
  use_device(0);
  expect(gate().close(ample_patience) && work.is_done);
  gate().open();
}

void give_up_on_stuck_work() {
  const Kernels kernels;
  const cu::Pointer block = take(2);
  cu::Handle other_stream = new_stream();
  HostFlag flag;
  flag.make_stream_wait(kernels, new_stream());
  expect(!gate().close(20ms));
  beside([&] { check(cuMemsetD8Async(block, 1, 16, other_stream)); });
  flag.raise();
  expect(gate().close(ample_patience));
  gate().open();
}

void leave_a_capture_whole() {
  const Kernels kernels;
  NotingPager pager;
  const cu::Pointer block = take(2);
  cu::Handle stream = new_stream();
  cu::Handle graph = captured(stream, [&] {
    check(cuMemsetD8Async(block, 0, 64, stream));
    beside([] { expect(!gate().close(ample_patience)); });
    kernels.mix(stream, 7, {block, 1});
    kernels.mix(stream, 7, {block, 2});
    check(cuMemcpyAsync(block + 512, block, 4, stream));
  });
  expect(pager.was_shown({}));
  check(cuGraphLaunch(graph, stream));
  std::ranges::sort(pager.shown.at(0).ranges, {}, [](Range range) { return range.end(); });
  expect(pager.was_shown(
      {{detail::address_of(graph), {1, 2, block}, {{block, 4}, {block, 64}, {block + 512, 4}}}}));
  expect(gate().close(ample_patience));
  gate().open();
  check(cuGraphExecDestroy(graph));
}

void show_arguments() {
  const Kernels kernels;
  const cu::Pointer block = take(2);
  const std::uint64_t mixing = detail::address_of(kernels.mixing);
  {
    NotingPager pager;
    // Its own commands are not shown to it.
    pager.on_submission = [&] {
      check(cuMemsetD8Async(block, 0, 8, nullptr));
      expect(gate().close(ample_patience));
      gate().open();
    };
    kernels.mix(nullptr, 7, {block, 3});
    std::array<std::uint64_t, 3> packed{7, block, 2};
    std::size_t packed_bytes = sizeof packed;
    std::array<void*, 5> extra{detail::pointer_to(cu::launch_buffer), packed.data(),
                               detail::pointer_to(cu::launch_buffer_size), &packed_bytes, nullptr};
    Kernels::launch(kernels.mixing, nullptr, nullptr, extra.data());
    check(cuMemsetD8Async(block + 8, 0, 24, nullptr));
    check(cuMemcpyHtoD_v2(block, packed.data(), 16));
    check(cuMemcpyDtoD_v2(block + 512, block, 8));
    expect(pager.was_shown({{mixing, {block, 3}},
                            {mixing, {7, block, 2}},
                            {.ranges = {{block + 8, 24}}},
                            {.ranges = {{block, 16}}},
                            {.ranges = {{block + 512, 8}, {block, 8}}}}));
  }
  kernels.mix(nullptr, 7, {block, 3});
  check(cuCtxSynchronize());
}

void time_kernels() {
  const Kernels kernels;
  NotingPager pager;
  const cu::Pointer block = take(2);
  cu::Handle stream = new_stream();
  kernels.mix(stream, 1, {block, 1});
  check(cuStreamSynchronize(stream));
  HostFlag flag;
  pager.wants_durations = true;
  flag.make_stream_wait(kernels, stream);
  pager.wants_durations = false;
  kernels.mix(stream, 1, {block, 1});
  expect(pager.timed.empty());
  flag.raise();
  for (int round = 0; round < 2; ++round) {
    check(cuStreamSynchronize(stream));
    kernels.mix(stream, 1, {block, 1});
    expect(pager.timed == Numbers{detail::address_of(kernels.waiting)});
  }
  check(cuStreamSynchronize(stream));
}

void end_the_context() {
  NotingPager pager;
  pager.wants_durations = true;
  check(cuMemsetD8Async(take(2), 0, 8, nullptr));
  use_device(0);
  check(cuDevicePrimaryCtxRelease_v2(0));
  check(cuMemsetD8Async(take(2), 0, 8, nullptr));
  expect(pager.shown.size() == 2);
  check(cuCtxSynchronize());
  check(cuDevicePrimaryCtxReset_v2(0));
  use_device(0);
  const NotingPager next;
  check(cuMemsetD8Async(take(2), 0, 8, nullptr));
  expect(pager.shown.size() == 2 && next.shown.size() == 1);
}

void fork_while_closed() {
  expect(gate().close(ample_patience));
  beside([] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      cuMemGetHandleForAddressRange(nullptr, 0, 0, 0, 0);
      std::_Exit(tracer().gate("cuda") == nullptr ? 0 : 1);
    }
    int status = -1;
    expect(waitpid(child, &status, 0) == child && status == 0);
  });
  gate().open();
}

void take_pages_back() {
  NotingPager pager;
  while (gate().room_bytes(first_card) != 0)
    check(create_own_page(pager.pages.emplace_back(), NotingPager::page_mebibytes, cu::location_device));
  expect(pager.pages.size() == 8);
  pager.live_count = 6;
  // Neither a heap's request nor one that can never fit costs a page.
  std::uint64_t page = 0;
  expect(create_own_page(page, 2, cu::location_device) == cu::out_of_memory && is_refused(258));
  expect(pager.pages.size() == 8);
  take(40);
  expect(pager.pages.size() == 6 && pager.evicted_count == 0 &&
         gate().room_bytes(first_card) == 24 * mebibyte);

  const cu::ArrayShape floats{4096, 2048, 0x20, 2};
  cu::Handle array = nullptr;
  check(cuArrayCreate_v2(&array, &floats));
  expect(pager.evicted_count == 2);
  cu::Pointer pooled = 0;
  check(cuMemAllocAsync(&pooled, 64 * mebibyte, nullptr));
  expect(pager.evicted_count == 4);
}

/// The run's own pager and the driver's pool take the budget from each other again and again.
void alternate_pool_and_pages() {
  const auto take_and_fill = [](std::size_t mebibytes) {
    cu::Pointer block = 0;
    check(cuMemAllocAsync(&block, mebibytes * mebibyte, nullptr));
    check(cuMemsetD8Async(block, 1, mebibytes * mebibyte, nullptr));
    return block;
  };
  for (int round = 0; round < 4; ++round) {
    const cu::Pointer pooled = take_and_fill(32);
    const cu::Pointer paged = take_and_fill(64);
    check(cuMemFreeAsync(pooled, nullptr));
    check(cuCtxSynchronize());
    // The pool is sampled meanwhile, and the pager then takes its room.
    std::this_thread::sleep_for(20ms);
    check(cuMemsetD8Async(paged, 2, 64 * mebibyte, nullptr));
    check(cuMemFreeAsync(paged, nullptr));
    check(cuMemFreeAsync(take_and_fill(64), nullptr));
    check(cuCtxSynchronize());
    std::this_thread::sleep_for(20ms);
  }
}

/// The run has no budget.
void stay_within_the_card() {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(cuMemGetInfo_v2(&free_bytes, &total_bytes));
  const std::size_t room_bytes = gate().room_bytes(first_card);
  expect(room_bytes < free_bytes && room_bytes > free_bytes / 2);
  take(8);
  expect(gate().room_bytes(first_card) == room_bytes - (8 * mebibyte));
}

/// The host limit is 8 MiB.
void limit_host_pages() {
  const NotingPager pager;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  check(create_own_page(first, 6, cu::location_host_numa));
  expect(create_own_page(second, 4, cu::location_host_numa) == cu::out_of_memory);
  check(as_heap([&] { return cuMemRelease(first); }));
  check(create_own_page(second, 8, cu::location_host_numa));
}

void describe_and_pin() {
  constexpr std::size_t bytes = 4 * mebibyte;
  std::uint64_t page = 0;
  cu::Pointer place = 0;
  const cu::AccessDescription access{.location = {cu::location_device, 0}};
  check(create_own_page(page, 4, cu::location_host_numa));
  check(cuMemAddressReserve(&place, bytes, 0, 0, 0));
  check(cuMemMap(place, bytes, 0, page, 0));
  check(cuMemSetAccess(place, bytes, &access, 1));
  NotingPager pager;
  pager.block = {place + 4096, 8192};
  const cu::Pointer inner = pager.block.address + 100;
  const auto answer = [](int which, cu::Pointer address) {
    std::uint64_t value = 0;
    check(cuPointerGetAttribute(&value, which, address));
    return value;
  };
  expect(answer(cu::pointer_memory_type, inner) == cu::memory_type_device);
  expect(answer(cu::pointer_on_device, inner) == inner && answer(cu::pointer_device_ordinal, inner) == 0);
  Range range;
  check(cuMemGetAddressRange_v2(&range.address, &range.bytes, inner));
  expect(range == pager.block);
  const std::uint64_t id = answer(cu::pointer_buffer_id, inner);
  expect(id == answer(cu::pointer_buffer_id, inner + 5000));
  tracer().record({.kind = detail::Event::Kind::free, .address = range.address, .bytes = range.bytes}, "");
  expect(id != answer(cu::pointer_buffer_id, inner) && pager.pin_count == 0);

  // What the driver then says of host pages does not matter.
  const auto has_pinned = [&](cu::Result /*result*/) { return std::exchange(pager.pin_count, 0) != 0; };
  const unsigned yes = 1;
  std::array<std::uint64_t, 2> room{};
  expect(has_pinned(cuPointerSetAttribute(&yes, cu::pointer_synchronizes_copies, inner)));
  expect(has_pinned(cuMemRetainAllocationHandle(room.data(), detail::pointer_to(inner))));
  expect(has_pinned(cuPointerGetAttribute(room.data(), cu::pointer_peer_tokens, inner)));
  expect(has_pinned(cuMemGetHandleForAddressRange(room.data(), place, bytes, 1, 0)));
  expect(!has_pinned(cuMemGetHandleForAddressRange(room.data(), place, 4096, 1, 0)));
}

void load_a_decoder() {
  expect(gate().close(ample_patience));
  gate().open();
  void* library = dlopen(VIDEO_DECODER_PATH, RTLD_NOW);
  expect(library != nullptr && dlsym(library, "cuvidCreateDecoder") == nullptr);
  expect(!gate().close(ample_patience) && !gate().close(ample_patience));
}

void record_for_two_pagers() {
  NotingPager first;
  NotingPager second;
  gate().record(first_card, {1, 2, 3, 6, 5ns, 4ns, &first});
  gate().record(first_card, {.on_host_bytes = 10, .peak_live_page_bytes = 20, .pager = &second});
  gate().record(first_card, {.on_host_bytes = 1, .peak_live_page_bytes = 7, .pager = &first});
}

}  // namespace

detail::Gate& gate() { return *tracer().gate("cuda"); }

BudgetScenarios gate_scenarios() {
  return {{"holds", hold_other_threads},
          {"other_card", wait_for_the_other_card},
          {"stuck", give_up_on_stuck_work},
          {"capture", leave_a_capture_whole},
          {"arguments", show_arguments},
          {"durations", time_kernels},
          {"reset", end_the_context},
          {"fork", fork_while_closed},
          {"give_back", take_pages_back},
          {"card", stay_within_the_card},
          {"host_limit", limit_host_pages},
          {"pointers", describe_and_pin},
          {"decoder", load_a_decoder},
          {"record", record_for_two_pagers},
          {"alternate", alternate_pool_and_pages}};
}

}  // namespace plimsoll::test
