// The public SYCL interface, with real kernels. It is one file because each takes long to compile.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>
#include <list>
#include <plimsoll/job.hpp>
#include <plimsoll/kernel_arena.hpp>
#include <plimsoll/shared_range.hpp>
#include <plimsoll/sycl.hpp>
#include <plimsoll/sycl_allocator.hpp>
#include <plimsoll/sycl_backlog.hpp>
#include <plimsoll/sycl_buffer.hpp>
#include <random>
#include <set>
#include <thread>

namespace {

namespace pl = plimsoll;
using namespace pl::literals;
using namespace std::chrono_literals;

constexpr std::size_t count = 4096;
const sycl::property_list in_order{sycl::property::queue::in_order{}};

sycl::device test_device() { return pl::queue_of(pl::Device::open("sycl:0").default_stream()).get_device(); }

/// In a context of its own, and so with a heap of its own.
sycl::queue private_queue(const sycl::property_list& properties = {}) {
  return {sycl::context{test_device()}, test_device(), properties};
}

sycl::event add_index(sycl::queue queue, int* values, const std::vector<sycl::event>& after = {}) {
  return queue.parallel_for(sycl::range{count}, after,
                            [=](sycl::id<1> index) { values[index] += static_cast<int>(index); });
}

bool has_finished(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

/// An event that happens when the gate is opened or destroyed.
class Gate {
 public:
  explicit Gate(sycl::queue queue)
      : event_{queue.submit([&](sycl::handler& group) {
          group.host_task([opened = promise_->get_future().share()] { opened.wait(); });
        })} {}
  [[nodiscard]] const sycl::event& event() const { return event_; }
  /// First gives work that wrongly does not wait the time to run.
  void open() {
    std::this_thread::sleep_for(100ms);
    promise_.reset();
  }

 private:
  std::optional<std::promise<void>> promise_{std::in_place};
  sycl::event event_;
};

sycl::event nap_on(sycl::queue queue) {
  return queue.submit(
      [](sycl::handler& group) { group.host_task([] { std::this_thread::sleep_for(100ms); }); });
}

/// How many kernels `submit` takes while none can run. It must take all of them once they can.
template <class Submit>
std::size_t backlog_behind_gate(sycl::queue& queue, Submit submit) {
  const auto launch = [&] { return queue.single_task([] {}); };
  launch().wait();  // Compiles it.
  Gate gate{queue};
  std::atomic<std::size_t> submitted{0};
  const std::jthread loop{[&] {
    for (; submitted < 100; ++submitted) submit(launch);
    queue.wait();
  }};
  for (std::size_t seen = 0; seen == 0 || seen != submitted; std::this_thread::sleep_for(200ms))
    seen = submitted;
  const std::size_t backlog = submitted;
  gate.open();
  return backlog;
}

TEST(BacklogLimiter, BlocksALoopThatRunsAhead) {
  sycl::queue queue = private_queue(in_order);
  for (const bool names_queue : {false, true}) {
    pl::BacklogLimiter limiter{16};
    const std::size_t backlog = backlog_behind_gate(queue, [&](auto launch) {
      return names_queue ? limiter.track(queue, launch()) : limiter.track(launch());
    });
    EXPECT_GE(backlog, 8U);
    EXPECT_LT(backlog, 16U);
  }
  EXPECT_THROW(pl::BacklogLimiter{0}, std::invalid_argument);
}

TEST(BacklogLimiter, ByDefaultGivesWayToAHeldQueue) {
  sycl::queue queue = private_queue(in_order);
  pl::BacklogLimiter limiter;
  Gate gate{queue};
  // One command stands for many, as DPC++ is very slow with many behind a host task.
  const sycl::event held = queue.single_task([] {});
  for (int round = 0; round < 2100; ++round) limiter.track(queue, held);
  EXPECT_FALSE(has_finished(held));
  gate.open();
  queue.wait();
}

TEST(BacklogLimiter, ALimitOfOneLeavesNoOlderCommandUnfinished) {
  sycl::queue queue = private_queue();
  pl::BacklogLimiter limiter{1};
  const auto nap = [](sycl::handler& group) { group.host_task([] { std::this_thread::sleep_for(20ms); }); };
  const sycl::event first = limiter.submit(queue, nap);
  limiter.submit(queue, nap);
  EXPECT_TRUE(has_finished(first));
  queue.wait();
}

TEST(Stream, PacesTheCallersKernels) {
  sycl::queue queue = private_queue(in_order);
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  stream.limit_backlog(16);
  const std::size_t backlog = backlog_behind_gate(queue, [&](auto launch) { stream.submit(launch); });
  EXPECT_GE(backlog, 8U);
  EXPECT_LE(backlog, 16U);
}

TEST(Queues, APlainOneBelongsToTheNamedDeviceAndAPrivateOneDoesNot) {
  const pl::Device named = pl::Device::open("sycl:0");
  const sycl::queue plain{test_device()};
  EXPECT_EQ(pl::open_device(plain), named);
  const pl::Stream stream = pl::wrap_queue(named, plain);
  EXPECT_EQ(pl::queue_of(stream), plain);
  EXPECT_EQ(pl::wrap_queue(named, plain).native(), stream.native());

  const sycl::queue own = private_queue();
  EXPECT_NE(pl::open_device(own), named);
  EXPECT_EQ(pl::open_device(own), pl::open_device(sycl::queue{own.get_context(), own.get_device()}));
  EXPECT_THROW(pl::wrap_queue(named, own), pl::Error);
}

TEST(Queues, AnAsynchronousErrorSurfacesOnce) {
  const pl::Stream stream = pl::Device::open("sycl:0").make_stream();
  pl::queue_of(stream).submit(
      [](sycl::handler& group) { group.host_task([] { throw std::runtime_error{"broken"}; }); });
  EXPECT_THROW(stream.synchronize(), pl::Error);
  EXPECT_NO_THROW(stream.synchronize());
}

TEST(Queues, OneWaitsForAnotherInAnyContext) {
  const sycl::queue first = private_queue();
  const pl::Stream ahead = pl::wrap_queue(pl::open_device(first), first);
  for (const pl::Stream& behind : {ahead.device().make_stream(), pl::Device::open("sycl:0").make_stream()}) {
    std::atomic<bool> has_run{false};
    Gate gate{first};
    behind.wait_for(ahead);
    behind.enqueue([&] { has_run = true; });
    std::this_thread::sleep_for(50ms);
    EXPECT_FALSE(has_run);
    gate.open();
    behind.synchronize();
    EXPECT_TRUE(has_run);
  }
}

TEST(Queues, AtTheBudgetAPlainMemsetDoesNotOvertakeTheBlocksLastUser) {
  sycl::queue queue = private_queue();
  const pl::Device device = pl::open_device(queue);
  const std::size_t former_budget = device.budget_bytes();
  device.set_budget(device.statistics().held_bytes + 64_MiB);
  const pl::Stream stream = pl::wrap_queue(device, queue);
  void* block = device.allocate(64_MiB, stream);
  pl::deallocate(device, block, queue.memset(block, 1, 1, nap_on(queue)));

  void* next = device.allocate(64_MiB, stream);
  queue.memset(next, 2, 1);
  queue.wait();
  char value = 0;
  queue.memcpy(&value, next, 1).wait();
  EXPECT_EQ(value, 2);
  device.deallocate(next, stream);
  device.trim({.wait = true});
  device.set_budget(former_budget);
}

char first_byte_of(sycl::queue queue, const void* memory) {
  char value = 0;
  queue.memcpy(&value, memory, 1).wait();
  return value;
}

TEST(Queues, APlainMemcpyDoesNotOvertakeWorkBehindAHostTask) {
  sycl::queue queue = private_queue();
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  const pl::Stream other = stream.device().make_stream();
  pl::Array<char> byte{stream.device(), 1, stream, {.kind = pl::MemoryKind::pinned}};
  char value = 0;
  const auto write_slowly = [&] {
    std::this_thread::sleep_for(200ms);
    *byte.data() = value;
  };
  const std::vector<std::function<void()>> writes{[&] { stream.fill(byte.data(), value, 1); },
                                                  [&] { stream.copy(byte.data(), &value, 1); },
                                                  [&] { stream.enqueue(write_slowly); },
                                                  [&] {
                                                    other.enqueue(write_slowly);
                                                    stream.wait_for(other);
                                                  }};
  for (const auto& write : writes) {
    ++value;
    nap_on(queue);
    write();
    EXPECT_EQ(first_byte_of(queue, byte.data()), value);
    stream.synchronize();
  }
}

TEST(Queues, AnUploadNeitherWaitsForAHostTaskNorIsOvertaken) {
  sycl::queue queue = private_queue();
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  for (const std::size_t bytes : {std::size_t{64}, std::size_t{32_MiB}}) {
    const auto value = static_cast<char>(bytes % 101);
    pl::Buffer buffer{std::vector<char>(bytes, value)};
    Gate gate{queue};
    EXPECT_EQ(first_byte_of(queue, buffer.read_write(stream).data() + bytes - 1), value);
    gate.open();
    stream.synchronize();
  }
}

TEST(Queues, AHostTaskThatWaitsForTheCallerDelaysItOnce) {
  sycl::queue queue = private_queue();
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  pl::Array<char> byte{stream.device(), 1, stream};
  Gate gate{queue};
  testing::internal::CaptureStderr();
  const auto start = std::chrono::steady_clock::now();
  for (char value = 1; value <= 10; ++value) stream.fill(byte.data(), value, 1);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 20s);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("a host task has held"), std::string::npos);
  gate.open();
  stream.synchronize();
  EXPECT_EQ(first_byte_of(queue, byte.data()), 10);
}

TEST(Kernels, UseEveryKindInTheCallersContextAndQueue) {
  using sycl::usm::alloc;
  for (const sycl::queue& queue : {private_queue(in_order), private_queue()}) {
    const pl::Device device = pl::open_device(queue);
    const pl::Stream stream = pl::wrap_queue(device, queue);
    for (const auto& [kind, usm] : {std::pair{pl::MemoryKind::device, alloc::device},
                                    {pl::MemoryKind::pinned, alloc::host},
                                    {pl::MemoryKind::managed, alloc::shared},
                                    {pl::MemoryKind::shareable, alloc::device}}) {
      SCOPED_TRACE(testing::Message{} << "kind " << static_cast<int>(kind) << ", order "
                                      << queue.is_in_order());
      // Managed memory is left to processors.
      if (kind == pl::MemoryKind::managed && device.info().is_gpu) continue;
      auto* values = static_cast<int*>(device.allocate(count * sizeof(int), stream, {.kind = kind}));
      if (kind != pl::MemoryKind::device || !device.info().maps_pages) {
        EXPECT_EQ(sycl::get_pointer_type(values, queue.get_context()), usm);
      }
      std::vector<int> result(count);
      // The kernel names no event of Plimsoll's, and the copy none of the kernel's.
      nap_on(queue);
      stream.fill(values, 7, count);
      if (kind == pl::MemoryKind::managed) stream.prefetch(values, count * sizeof(int));
      add_index(queue, values);
      stream.copy(result.data(), values, count * sizeof(int));
      stream.synchronize();
      EXPECT_EQ(result.front(), 7);
      EXPECT_EQ(result.back(), 7 + static_cast<int>(count) - 1);
      device.deallocate(values, stream);
    }
  }
}

TEST(Kernels, FollowPointersInASharedRange) {
  struct Node {
    Node* next;
    int value;
  };
  const pl::Device device = pl::Device::open("sycl:0");
  if (!device.info().uses_host_pointers) {
    EXPECT_THROW(pl::SharedRange(2_MiB, {device}), pl::Error);
    return;
  }
  const pl::SharedRange range{2_MiB, {device}};
  auto* nodes = static_cast<Node*>(range.data());
  nodes[0] = {&nodes[1000], 1};
  nodes[1000] = {nullptr, 2};
  pl::queue_of(device.default_stream())
      .single_task([=] {
        for (Node* node = nodes; node != nullptr; node = node->next) node->value *= 10;
      })
      .wait();
  EXPECT_EQ(nodes[0].value, 10);
  EXPECT_EQ(nodes[1000].value, 20);
}

TEST(Kernels, ABlockFreedOnAGatedEventIsNotReusedBeforeTheGateOpens) {
  sycl::queue queue = private_queue();
  const pl::Device device = pl::open_device(queue);
  const pl::Stream stream = pl::wrap_queue(device, queue);
  const pl::Stream other = device.make_stream();
  auto* block = static_cast<int*>(device.allocate(4_MiB, stream));
  stream.synchronize();

  Gate gate{queue};
  const sycl::event kernel = add_index(queue, block, {gate.event()});
  pl::deallocate(device, block, kernel);
  device.trim();
  EXPECT_GE(device.statistics().held_bytes, 4_MiB);
  auto* next = static_cast<int*>(device.allocate(4_MiB, other));
  other.fill(next, 0, count);
  EXPECT_FALSE(has_finished(kernel));

  // Had the fill run early in the same memory, the kernel would now add to its zeros.
  gate.open();
  queue.wait();
  std::vector<int> result(count, -1);
  other.copy(result.data(), next, count * sizeof(int));
  other.synchronize();
  EXPECT_EQ(result, std::vector<int>(count));
  device.deallocate(next, other);
  device.trim({.wait = true});
  EXPECT_EQ(device.statistics().held_bytes, 0U);
}

std::size_t live_bytes_of(const pl::Device& device, std::string_view label) {
  const auto holders = device.holders();
  const auto found = std::ranges::find(holders, label, &pl::Holder::label);
  return found == holders.end() ? 0 : found->live_bytes;
}

template <class Call>
std::string message_of(Call call) {
  try {
    call();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

TEST(Queues, AWaitCoversTheWorkBeforeAnEmptyGroup) {
  sycl::queue queue = private_queue(in_order);
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  pl::Array<char> bytes{stream.device(), 64_MiB, stream};
  nap_on(queue);
  const sycl::event fill = queue.memset(bytes.data(), 1, bytes.size());
  queue.submit([](sycl::handler& /*group*/) {});
  stream.synchronize();
  EXPECT_TRUE(has_finished(fill));
}

TEST(Queues, AnErrorWaitsForTheCopiesOfOrdinaryMemory) {
  sycl::queue queue = private_queue(in_order);
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  pl::Array<char> bytes{stream.device(), 16_MiB, stream};
  for (const bool naps : {false, true}) {
    std::vector<char> copied(bytes.size());
    if (naps) nap_on(queue);
    stream.fill(bytes.data(), 7, bytes.size());
    stream.copy(copied.data(), bytes.data(), bytes.size());
    EXPECT_THROW(stream.copy(nullptr, bytes.data(), 1), pl::Error);
    EXPECT_EQ(copied.back(), 7);
  }
}

/// Adds `from` and one to `to`. Both views end before the group's function does.
void add_in_group(const pl::Stream& stream, pl::Buffer<unsigned>& to, const pl::Buffer<unsigned>& from) {
  pl::submit(stream, [&](sycl::handler& group) {
    const unsigned* in = from.read(stream).data();
    unsigned* out = to.read_write(stream).data();
    group.parallel_for(sycl::range{count}, [=](sycl::id<1> index) { out[index] += in[index] + 1; });
  });
}

TEST(CommandGroups, ViewsInsideThemSeeTheNewestDataWhileBuffersSpill) {
  const sycl::queue unordered = private_queue();
  const pl::Device device = pl::open_device(unordered);
  const std::array streams{pl::wrap_queue(device, unordered), device.make_stream()};
  device.trim({.wait = true});
  const std::size_t former_budget = device.budget_bytes();
  device.set_budget(device.statistics().held_bytes + 6_MiB);
  device.set_spilling(true, {.notice = false});
  const auto former_handler = pl::set_advice_handler([](const pl::Advice& /*advice*/) {});
  {
    std::array<pl::Buffer<unsigned>, 5> buffers;
    std::array<unsigned, 5> expected{};
    for (auto& buffer : buffers) buffer = pl::Buffer{std::vector<unsigned>(2_MiB / sizeof(unsigned))};
    std::mt19937 random{17};
    for (int step = 0; step < 120; ++step) {
      const std::size_t to = random() % buffers.size();
      const std::size_t from = (to + 1 + (random() % (buffers.size() - 1))) % buffers.size();
      add_in_group(streams.at(random() % 2), buffers.at(to), buffers.at(from));
      expected.at(to) += expected.at(from) + 1;
      if (step != 119 && random() % 8 != 0) continue;
      EXPECT_EQ(buffers.at(to).read_host()[count - 1], expected.at(to));
    }
    EXPECT_GT(device.statistics().spills, 0U);
  }
  pl::set_advice_handler(former_handler);
  device.set_spilling(false);
  device.trim({.wait = true});
  device.set_budget(former_budget);
}

TEST(CommandGroups, AViewLastsUntilItsCommandIsQueued) {
  for (const sycl::queue& queue : {private_queue(in_order), private_queue()}) {
    const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
    pl::Buffer values{std::vector<int>(count)};
    values.prefetch(stream);
    const sycl::event nap = nap_on(private_queue());
    pl::submit(stream, [&](sycl::handler& group) {
      int* data = values.read_write(stream).data();
      EXPECT_THROW(values.evict(stream.device()), pl::Error);
      group.depends_on(nap);
      group.memset(data, 1, sizeof(int));
    });
    EXPECT_EQ(values.read_host()[0], 0x01010101);
  }
}

TEST(CommandGroups, AViewInAnEmptyOneStillCoversTheEarlierWork) {
  sycl::queue queue = private_queue(in_order);
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  auto bytes = pl::Buffer<char>::uninitialized(64_MiB, stream);
  for (const bool naps : {false, true}) {
    if (naps) nap_on(queue);
    sycl::event fill;
    for (int round = 0; round < 4; ++round) {
      fill = pl::submit(
          stream, [&](sycl::handler& group) { group.memset(bytes.write(stream).data(), round, 64_MiB); });
    }
    pl::submit(stream, [&](sycl::handler& /*group*/) { std::ignore = bytes.read_write(stream); });
    EXPECT_EQ(bytes.read_host({64_MiB - 1, 1})[0], 3);
    EXPECT_TRUE(has_finished(fill));
  }
}

TEST(CommandGroups, MisuseIsRefusedAndChangesNothing) {
  const pl::Stream stream = pl::Device::open("sycl:0").make_stream();
  const pl::Stream other = stream.device().make_stream();
  pl::Buffer values{std::vector<int>(count, 5)};
  const auto write = [&](sycl::handler& /*group*/) { std::ignore = values.write(stream); };
  for (const bool is_there : {false, true}) {
    if (is_there) values.prefetch(stream);
    EXPECT_NE(message_of([&] { pl::queue_of(stream).submit(write); }).find("plimsoll::submit(stream, [&]"),
              std::string::npos);
  }
  EXPECT_NE(message_of([&] { pl::submit(other, write); }).find("on the stream that"), std::string::npos);
  EXPECT_THROW(pl::submit(pl::Device::open("host").make_stream(), write), pl::Error);
  EXPECT_THROW(pl::submit(stream,
                          [&](sycl::handler& /*group*/) {
                            const auto view = values.read(stream);
                            pl::submit(stream, write);
                          }),
               pl::Error);
  EXPECT_EQ(values.take_vector(), std::vector<int>(count, 5));
}

template <class T>
using SharedAllocator = pl::UsmAllocator<T, sycl::usm::alloc::shared>;

class UsmAllocator : public testing::Test {
 protected:
  void SetUp() override {
    if (private_queue().get_backend() == sycl::backend::ext_oneapi_cuda)
      GTEST_SKIP() << "managed memory is left to simulated devices and processors";
  }
};

TEST_F(UsmAllocator, ServesContainersThatKernelsUse) {
  using HostAllocator = pl::UsmAllocator<int, sycl::usm::alloc::host, 4096>;
  for (const sycl::queue& queue : {private_queue(in_order), private_queue()}) {
    const pl::Device device = pl::open_device(queue);
    {
      std::vector<int, SharedAllocator<int>> shared(count, 1, {queue, {}, "mesh"});
      std::vector<int, HostAllocator> pinned(count, 2, {queue.get_context(), queue.get_device()});
      EXPECT_EQ(live_bytes_of(device, "mesh"), count * sizeof(int));
      EXPECT_EQ(sycl::get_pointer_type(shared.data(), queue.get_context()), sycl::usm::alloc::shared);
      EXPECT_EQ(sycl::get_pointer_type(pinned.data(), queue.get_context()), sycl::usm::alloc::host);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pinned.data()) % 4096, 0U);
      add_index(queue, shared.data()).wait();
      add_index(queue, pinned.data()).wait();
      EXPECT_EQ(shared[100] + pinned[100], 203);

      const auto taken = std::move(shared);
      shared.assign(3, 9);  // NOLINT(bugprone-use-after-move)
      const std::list<int, SharedAllocator<int>> nodes(shared.begin(), shared.end(), queue);
      EXPECT_TRUE(nodes.get_allocator() == taken.get_allocator());
      EXPECT_TRUE(nodes.get_allocator() != pinned.get_allocator());
      EXPECT_TRUE(nodes.get_allocator() != SharedAllocator<char>{private_queue()});
    }
    EXPECT_EQ(live_bytes_of(device, "mesh"), 0U);
  }
}

TEST_F(UsmAllocator, FailsAtTheBudgetAsSyclsDoes) {
  const SharedAllocator<int> allocator{private_queue()};
  const std::size_t former_budget = allocator.device().budget_bytes();
  allocator.device().set_budget(allocator.device().statistics().held_bytes + 4_MiB);
  for (const std::size_t too_many : {former_budget / 8, SIZE_MAX / 2}) {
    try {
      std::ignore = allocator.allocate(too_many);
      ADD_FAILURE();
    } catch (const sycl::exception& error) {
      EXPECT_EQ(error.code(), sycl::errc::memory_allocation);
      EXPECT_THROW(std::rethrow_if_nested(error), pl::OutOfMemory);
    }
  }
  EXPECT_EQ(allocator.allocate(0), nullptr);
  allocator.device().set_budget(former_budget);
}

TEST_F(UsmAllocator, NeitherWaitsForItsQueueNorReusesWhatThatStillNeeds) {
  for (sycl::queue queue : {private_queue(in_order), private_queue()}) {
    const SharedAllocator<int> allocator{queue};
    Gate gate{queue};
    int* first = allocator.allocate(count);
    if (queue.is_in_order()) add_index(queue, first);
    allocator.deallocate(first, count);
    std::vector<int, SharedAllocator<int>> next(count, 0, allocator);
    // A barrier of Plimsoll's would keep this behind the gate.
    if (!queue.is_in_order()) add_index(queue, next.data()).wait();
    gate.open();
    queue.wait();
    EXPECT_EQ(next[100], queue.is_in_order() ? 0 : 100);
  }
}

/// Lowers the budget of a card, which all of its contexts share, to leave `bytes` of room.
std::shared_ptr<void> leave_room(const pl::Device& device, std::size_t bytes) {
  device.trim({.wait = true});
  const std::size_t former_bytes = device.budget_bytes();
  device.set_budget(device.statistics().held_bytes + bytes);
  return {nullptr, [=](void* /*nothing*/) {
            device.trim({.wait = true});
            device.set_budget(former_bytes);
          }};
}

TEST(Kernels, UseABlockThatIsJoinedFromScatteredPages) {
  if (test_device().get_backend() != sycl::backend::ext_oneapi_cuda)
    GTEST_SKIP() << "only CUDA aliases pages";
  for (const sycl::queue& queue : {private_queue(in_order), private_queue()}) {
    const pl::Device device = pl::open_device(queue);
    const pl::Stream stream = pl::wrap_queue(device, queue);
    const auto room = leave_room(device, 48_MiB);
    std::vector<pl::Array<int>> thirds;
    while (thirds.size() < 3) thirds.emplace_back(device, 4_MiB, stream);
    std::ranges::sort(thirds, {}, [](auto& third) { return third.data(); });
    // These would spoil the new block if they came late.
    for (pl::Array<int>& third : thirds) add_index(queue, third.data() + 4_MiB - count);
    thirds[0].reset();
    thirds[2].reset();

    pl::Array<int> joined{device, 8_MiB, stream};
    EXPECT_NE(device.statistics().pages_moved, 0U);
    int* const seam = joined.data() + 4_MiB - (count / 2);
    stream.fill(seam, 7, count);
    add_index(queue, seam);
    std::vector<int> result(count);
    stream.copy(result.data(), seam, count * sizeof(int));
    stream.synchronize();
    for (std::size_t i = 0; i < count; ++i) ASSERT_EQ(result[i], 7 + static_cast<int>(i));
  }
}

TEST(Kernels, AreTheStepsOfAJobOnTwoQueues) {
  const pl::Device device = pl::Device::open("sycl:0");
  const pl::Stream left = device.make_stream();
  const pl::Stream right = device.make_stream();
  pl::Job job{device};
  const auto first = job.temporary<int>("first", count);
  const auto second = job.output<int>("second", count);
  const auto add_to = [&](const pl::Stream& stream, const char* name, auto array) {
    job.add(stream, name, {.reads = {array}, .writes = {array}},
            [=](pl::JobContext& step) { add_index(pl::queue_of(step.stream()), step.write(array)); });
  };
  job.fill(left, first, 7);
  add_to(right, "once", first);
  job.copy(left, second, first);
  add_to(right, "twice", second);
  job.reserve(left);
  for (int run = 0; run < 3; ++run) job.run(left);
  std::vector<int> result(count);
  left.copy(result.data(), job.data(second), count * sizeof(int));
  left.synchronize();
  EXPECT_EQ(result[100], 207);
}

[[noreturn]] void wait_for_a_kernel_that_fails() {
  const pl::Stream stream = pl::Device::open("sycl:0").make_stream();
  sycl::queue queue = pl::queue_of(stream);
  // It fails only once the wait has begun.
  volatile int* const may_fail = sycl::malloc_host<int>(1, queue);
  *may_fail = 0;
  queue.single_task([=, nowhere = static_cast<volatile int*>(nullptr)] {
    while (*may_fail == 0) {
    }
    *nowhere = 1;
  });
  std::thread{[=] {
    std::this_thread::sleep_for(200ms);
    *may_fail = 1;
  }}.detach();
  try {
    stream.synchronize();
  } catch (const pl::Error& error) {
    std::_Exit(error.code() == pl::ErrorCode::driver_failure ? 0 : 2);
  }
  std::_Exit(1);
}

TEST(Kernels, OneThatFailsEndsAWaitWithAnError) {
  if (test_device().get_backend() != sycl::backend::ext_oneapi_cuda)
    GTEST_SKIP() << "it would end the process";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(wait_for_a_kernel_that_fails(), testing::ExitedWithCode(0), "");
}

TEST_F(UsmAllocator, LetsAHostTaskDestroyAContainerWhileTheProgramWaitsForAnEvent) {
  for (sycl::queue queue : {private_queue(in_order), private_queue()}) {
    const pl::Device device = pl::open_device(queue);
    std::vector<int, SharedAllocator<int>> result(count, 0, queue);
    const std::size_t former_budget = device.budget_bytes();
    // There is room for one container, so each round needs the free of the one before.
    device.set_budget(device.statistics().held_bytes + 12_MiB);
    for (int round = 0; round < 5; ++round) {
      auto owned = std::make_shared<std::vector<char, SharedAllocator<char>>>(queue);
      owned->reserve(8_MiB);
      const sycl::event task = queue.submit([&](sycl::handler& group) {
        group.host_task([&] {
          std::this_thread::sleep_for(std::chrono::milliseconds{5});
          owned.reset();
        });
      });
      queue.memset(result.data(), round, sizeof(int), task).wait();
    }
    device.set_budget(former_budget);
  }
}

/// Runs work in a host task while the calling thread waits for a command behind that task. DPC++ then lets
/// nobody queue anything. The budget has room for one block of 8 MiB, and not for two.
class InAHostTask : public UsmAllocator {
 protected:
  using Bytes = std::vector<char, SharedAllocator<char>>;

  void SetUp() override {
    UsmAllocator::SetUp();
    if (IsSkipped()) return;
    result_.resize(1);
    device_.trim({.wait = true});  // The heaps of earlier tests draw on the same budget.
    device_.set_budget(device_.statistics().held_bytes + 12_MiB);
  }
  void TearDown() override { device_.set_budget(former_budget_); }

  /// `meanwhile` runs on the calling thread, after the task has been queued and before its work.
  void run(
      sycl::queue queue, const std::function<void()>& work, const std::function<void()>& meanwhile = [] {}) {
    std::promise<void> start;
    const sycl::event task = queue.submit([&](sycl::handler& group) {
      group.host_task([&] {
        start.get_future().wait();
        std::this_thread::sleep_for(10ms);
        EXPECT_NO_THROW(work());
      });
    });
    meanwhile();
    sycl::event behind = queue.memset(result_.data(), 0, 1, task);
    start.set_value();
    behind.wait();
  }

  sycl::queue queue_ = private_queue(in_order);
  sycl::queue unordered_{queue_.get_context(), queue_.get_device()};
  pl::Device device_ = pl::open_device(queue_);
  pl::Stream stream_ = pl::wrap_queue(device_, queue_);
  std::size_t former_budget_ = device_.budget_bytes();
  Bytes result_{queue_};
};

TEST_F(InAHostTask, ContainersComeGrowAndGo) {
  for (const sycl::queue& queue : {queue_, unordered_}) {
    const SharedAllocator<char> outside{queue};
    Bytes{4_KiB, 0, outside}.clear();
    run(queue, [&] {
      for (int round = 0; round < 4; ++round) Bytes{outside}.reserve(8_MiB);
      Bytes grown{sycl::queue{queue.get_context(), queue.get_device(), in_order}};
      while (grown.size() < 1_MiB) grown.resize((2 * grown.size()) + 1, 7);
      EXPECT_EQ(grown.front(), 7);
    });
  }
}

TEST_F(InAHostTask, AContainerGetsWhatWasFreedBeforeTheTask) {
  const SharedAllocator<char> allocator{queue_};
  Bytes{allocator}.reserve(8_MiB);
  run(queue_, [&] { Bytes{allocator}.reserve(8_MiB); });
}

TEST_F(InAHostTask, BlocksComeWhileOtherStreamsHaveFreeOnes) {
  device_.set_budget(former_budget_);
  const pl::Stream unordered = pl::wrap_queue(device_, unordered_);
  const pl::Stream other = device_.make_stream();
  for (const pl::Stream& stream : {stream_, unordered}) {
    device_.deallocate(device_.allocate(2_MiB, stream), stream);
    run(pl::queue_of(stream), [&] {
      for (const pl::Stream& on : {other, unordered, device_.default_stream(), device_.make_stream()})
        device_.deallocate(device_.allocate(2_MiB, on), on);
    });
  }
}

TEST_F(InAHostTask, MemoryThatWasFreedBehindTheTaskIsRefused) {
  const pl::Stream other = device_.make_stream();
  void* const block = device_.allocate(8_MiB, stream_);
  const auto request = [&] {
    try {
      device_.deallocate(device_.allocate(8_MiB, other), other);
      ADD_FAILURE() << "the block was granted";
    } catch (const pl::OutOfMemory& error) {
      EXPECT_NE(std::string{error.what()}.find("A host task"), std::string::npos) << error.what();
    }
  };
  run(queue_, request, [&] { device_.deallocate(block, stream_); });
  device_.deallocate(device_.allocate(8_MiB, other), other);
}

TEST_F(InAHostTask, AClosedArenaAndIdleBuffersAreNotWaitedFor) {
  device_.set_spilling(true, {.notice = false});
  auto buffer = pl::Buffer<char>::uninitialized(4_MiB, stream_);
  buffer.write(stream_).close();
  std::optional<pl::Arena> arena = device_.reserve(4_MiB);
  void* const block = device_.allocate(1_MiB, stream_, {.arena = &*arena});
  run(
      queue_, [&] { EXPECT_THROW(static_cast<void>(device_.allocate(6_MiB, stream_)), pl::OutOfMemory); },
      [&] {
        device_.deallocate(block, stream_);
        arena.reset();
      });
  device_.set_spilling(false);
}

TEST_F(InAHostTask, ABlockComesWhileAnotherThreadRecordsTheHeapsFences) {
  const pl::Stream other = device_.make_stream();
  const pl::Stream unordered = pl::wrap_queue(device_, unordered_);
  device_.deallocate(device_.allocate(4_MiB, unordered), unordered);
  std::future<void> neighbour;
  run(queue_, [&] {
    neighbour =
        std::async(std::launch::async, [&] { device_.deallocate(device_.allocate(4_MiB, other), other); });
    std::this_thread::sleep_for(50ms);
    Bytes{queue_}.reserve(2_MiB);
  });
}

TEST_F(InAHostTask, RandomContainersAndStreamsComeAndGo) {
  device_.set_budget(former_budget_);
  // Nothing else keeps this queue wrapped, so its stream begins and ends in the tasks too.
  const std::array queues{sycl::queue{queue_.get_context(), queue_.get_device(), in_order}, unordered_};
  std::mt19937 random{1};
  const auto any_queue = [&] { return queues.at(random() % queues.size()); };
  for (int round = 0; round < 40; ++round) {
    std::optional<Bytes> given{any_queue()};
    given->reserve(random() % 4_MiB);
    run(any_queue(), [&] {
      given->reserve(5_MiB);
      given.reset();
      Bytes{any_queue()}.reserve(random() % 2_MiB);
      const pl::Stream stream = pl::wrap_queue(device_, any_queue());
      device_.deallocate(device_.allocate(1 + (random() % 3_MiB), stream), stream);
    });
  }
}

TEST(SyclBuffers, OneThatTookAVectorOwnsItAndIsCharged) {
  sycl::queue queue = private_queue();
  const pl::Device device = pl::open_device(queue);
  const std::size_t before = device.statistics().reserved_bytes;
  {
    auto grid = [&] {
      return pl::make_sycl_buffer(std::vector<int>(count, 3), queue, sycl::range{16, 16, 16}, "grid");
    }();
    EXPECT_EQ(live_bytes_of(device, "grid"), count * sizeof(int));
    EXPECT_EQ(device.statistics().reserved_bytes, before + (count * sizeof(int)));
    queue.submit([&](sycl::handler& group) {
      const sycl::accessor data{grid, group};
      group.parallel_for(grid.get_range(),
                         [=](sycl::id<3> index) { data[index] += static_cast<int>(index[0]); });
    });
    EXPECT_EQ(grid.get_host_access()[15][0][1], 18);
  }
  EXPECT_EQ(device.statistics().reserved_bytes, before);
  std::vector<int> kept(count);
  EXPECT_THROW(pl::make_sycl_buffer(std::move(kept), queue, sycl::range{3, 3}), pl::Error);
  EXPECT_EQ(kept.size(), count);  // NOLINT(bugprone-use-after-move)
}

TEST(SyclBuffers, AreLentBothWays) {
  sycl::queue queue = private_queue();
  const pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  pl::Buffer ours{std::vector<int>(count, 1)};
  add_index(queue, ours.read_write(stream).data());
  add_index(queue, ours.read_write(stream).data());
  {
    auto theirs = pl::lend_as_sycl_buffer(ours);
    EXPECT_THROW(std::ignore = ours.read_host(), pl::Error);
    queue.submit([&](sycl::handler& group) {
      const sycl::accessor data{theirs, group};
      group.parallel_for(sycl::range{count}, [=](sycl::id<1> index) { data[index] *= 10; });
    });
    pl::Buffer<int> again = pl::borrow_sycl_buffer(theirs);
    add_index(queue, again.read_write(stream).data());
  }
  EXPECT_EQ(ours.read_host()[100], 2110);
}

TEST(KernelArena, ServesEveryWorkItemOnce) {
  const pl::Stream stream = pl::Device::open("sycl:0").make_stream();
  pl::Array<char> memory{stream.device(), (count + 1) * 16, stream};
  const pl::KernelArena arena{memory.data(), memory.size(), stream};
  auto places = pl::Buffer<int*>::uninitialized(count + 5, stream);
  pl::queue_of(stream).parallel_for(sycl::range{places.size()},
                                    [arena, found = places.write(stream).data()](sycl::id<1> index) {
                                      found[index] = arena.allocate<int>(4);
                                    });
  const auto view = places.read_host();
  EXPECT_EQ(std::count(view.begin(), view.end(), nullptr), 5);
  EXPECT_EQ(std::set<int*>(view.begin(), view.end()).size(), count + 1);
  EXPECT_EQ(arena.needed_bytes(stream), (count + 6) * 16);
}

/// Made before main opens the device, and so destroyed after the driver's exit handler has run.
struct LastLook {
  const volatile int* is_done = nullptr;
  ~LastLook() {
    if (is_done != nullptr && *is_done == 0) std::_Exit(2);
  }
} last_look;

[[noreturn]] void exit_with_a_kernel_queued(bool keeps_stream) {
  sycl::queue queue = private_queue(in_order);
  pl::Stream stream = pl::wrap_queue(pl::open_device(queue), queue);
  volatile int* flags = sycl::malloc_host<int>(2, queue);
  flags[0] = 0;
  flags[1] = 0;
  last_look.is_done = &flags[1];
  // A Gate would not do: DPC++ itself waits for host_tasks at exit.
  queue.single_task([=] {
    while (flags[0] == 0) {
    }
    flags[1] = 1;
  });
  std::thread{[=] {
    std::this_thread::sleep_for(200ms);
    flags[0] = 1;
  }}.detach();
  if (!keeps_stream) stream = {};
  std::exit(0);
}

TEST(Exit, LetsQueuedKernelsFinish) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_a_kernel_queued(true), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_a_kernel_queued(false), testing::ExitedWithCode(0), "");
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    pl::Device::open("sycl:0");
  } catch (const pl::Error& error) {
    std::printf("lacks its device: %s\n", error.what());
    return 0;
  }
  return RUN_ALL_TESTS();
}
