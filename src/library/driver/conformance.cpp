#include "library/driver/conformance.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <numeric>
#include <set>
#include <thread>
#include <vector>

#include "library/driver/owned_stream.hpp"
#include "library/driver/pages.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// What one check takes from the driver. It is given back, newest first, once all work has finished.
class CheckResources {
 public:
  explicit CheckResources(Driver& driver)
      : driver_{driver}, stream_{driver}, staging_{driver.allocate_staging(4096)} {}
  CheckResources(const CheckResources&) = delete;
  CheckResources& operator=(const CheckResources&) = delete;
  ~CheckResources() {
    open_gate();
    attempt([&] { driver_.synchronize_device(); });
    for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
  }

  [[nodiscard]] NativeStream stream() const { return stream_.get(); }
  [[nodiscard]] std::size_t page_bytes() const { return driver_.info().page_bytes; }
  [[nodiscard]] std::span<std::uint8_t> staging() const {
    return {static_cast<std::uint8_t*>(staging_.get()), 4096};
  }

  Range chunk(std::size_t bytes, MemoryKind kind = MemoryKind::device) {
    const Range range = driver_.allocate_chunk(bytes, {kind}).range;
    undo_.emplace_back([=, this] { driver_.free_chunk(range.address); });
    return range;
  }

  PageHandle page(std::size_t bytes, PageKind kind = {}) {
    const PageHandle page = driver_.pages()->create_page(bytes, kind);
    undo_.emplace_back([=, this] { driver_.pages()->release_page(page, bytes); });
    return page;
  }

  Range addresses(std::size_t bytes, std::size_t alignment) {
    const Range range{driver_.pages()->reserve_addresses(bytes, alignment), bytes};
    undo_.emplace_back([=, this] { driver_.pages()->free_addresses(range); });
    return range;
  }

  Range map(Range range, PageHandle page) {
    driver_.pages()->map(range, page);
    undo_.emplace_back([=, this] { driver_.pages()->unmap(range); });
    driver_.pages()->grant_access(range);
    return range;
  }

  Range map_anywhere(PageHandle page) { return map(addresses(page_bytes(), page_bytes()), page); }

  /// Holds `stream` back until open_gate.
  void close_gate(NativeStream stream) {
    driver_.enqueue(stream, [opened = gate_.emplace().get_future().share()] { opened.wait(); });
  }
  void open_gate() { gate_.reset(); }

  std::uint8_t read(Address address) {
    driver_.copy(stream(), {.to = address_of(staging_.get()), .from = address, .bytes = 1});
    driver_.synchronize(stream());
    return staging().front();
  }

  bool holds(Range range, std::uint8_t value) {
    return read(range.address) == value && read(range.end() - 1) == value;
  }

 private:
  Driver& driver_;
  OwnedStream stream_;
  std::shared_ptr<void> staging_;
  std::optional<std::promise<void>> gate_;
  std::vector<std::function<void()>> undo_;
};

void expect(bool holds, std::string_view what) {
  if (!holds) fail(ErrorCode::driver_failure, "expected that {}", what);
}

void reports_its_memory(Driver& driver) {
  expect(std::has_single_bit(driver.info().page_bytes), "the page size is a power of two");
  expect(driver.free_bytes() <= driver.info().total_bytes, "no more is free than there is");
  expect(!driver.is_gone(), "the device is there");
  expect(!driver.info().maps_pages || driver.pages() != nullptr, "a device that maps pages provides Pages");
  expect(!driver.info().captures_graphs || driver.graphs() != nullptr,
         "a device that captures provides Graphs");
}

void chunks_hold_data(Driver& driver) {
  CheckResources resources{driver};
  const Range first = resources.chunk(resources.page_bytes());
  const Range second = resources.chunk(3 * resources.page_bytes());
  expect(first.address % 256 == 0 && second.address % 256 == 0, "chunks are aligned to 256 bytes");
  driver.fill(resources.stream(), first, 1);
  driver.fill(resources.stream(), second, 2);
  expect(resources.holds(first, 1) && resources.holds(second, 2), "each chunk keeps what was written");
}

void copies_rows(Driver& driver) {
  CheckResources resources{driver};
  const Range chunk = resources.chunk(resources.page_bytes());
  const auto host = resources.staging();
  std::iota(host.begin(), host.begin() + 12, 1);
  driver.fill(resources.stream(), chunk, 0);
  driver.copy(resources.stream(), {chunk.address, address_of(host.data()), 4, 3, 1024, 4});
  driver.copy(resources.stream(), {address_of(&host[64]), chunk.address + 3, 2, 3, 2, 1024});
  driver.synchronize(resources.stream());
  expect(std::ranges::equal(host.subspan(64, 6), std::array{4, 0, 8, 0, 12, 0}), "rows land at their pitch");
}

void copies_within_and_between_chunks(Driver& driver) {
  CheckResources resources{driver};
  const Range first = resources.chunk(resources.page_bytes());
  const Range second = resources.chunk(resources.page_bytes());
  driver.fill(resources.stream(), first, 0);
  driver.fill(resources.stream(), second, 0);
  driver.fill(resources.stream(), {first.address + 1, 3}, 9);
  driver.copy(resources.stream(), {first.address + 1001, first.address + 1, 3});
  driver.copy(resources.stream(), {second.address + 7, first.address + 1, 3, 2, 50, 1000});
  expect(resources.holds({second.address + 7, 3}, 9) && resources.holds({second.address + 57, 3}, 9),
         "the bytes arrive");
  expect(resources.holds({second.address + 10, 47}, 0) && resources.read(second.address + 60) == 0,
         "no others change");
}

void pinned_chunks_are_the_hosts_too(Driver& driver) {
  CheckResources resources{driver};
  const Range pinned = resources.chunk(resources.page_bytes(), MemoryKind::pinned);
  const Range chunk = resources.chunk(resources.page_bytes());
  auto* bytes = static_cast<std::uint8_t*>(pointer_to(pinned.address));
  resources.close_gate(resources.stream());
  driver.copy(resources.stream(), {chunk.address, pinned.address, 256});
  driver.copy(resources.stream(), {pinned.address + 512, chunk.address, 256});
  driver.fill(resources.stream(), {pinned.address + 1024, 256}, 11);
  std::fill_n(bytes, 256, 10);
  resources.open_gate();
  driver.synchronize(resources.stream());
  expect(bytes[512] == 10 && bytes[767] == 10, "copies touch pinned memory in stream order");
  expect(bytes[1024] == 11 && bytes[1279] == 11, "the host sees a fill");
}

void shareable_chunks_hold_data(Driver& driver) {
  CheckResources resources{driver};
  const Range chunk = resources.chunk(resources.page_bytes(), MemoryKind::shareable);
  driver.fill(resources.stream(), chunk, 12);
  expect(resources.holds(chunk, 12), "the chunk keeps what was written");
}

void gathers_pieces(Driver& driver) {
  CheckResources resources{driver};
  const Range from = resources.chunk(resources.page_bytes());
  const Range to = resources.chunk(resources.page_bytes());
  driver.fill(resources.stream(), from, 13);
  driver.fill(resources.stream(), to, 0);
  std::vector<Copy> pieces(400);
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    pieces[index] = {to.address + (index * 4096) + 1 + (index % 32), from.address + (index % 48),
                     1 + (index * 9)};
  }
  if (!driver.gather(resources.stream(), pieces)) {
    for (const Copy& piece : pieces) driver.copy(resources.stream(), piece);
  }
  for (std::size_t index = 0; index < pieces.size(); index += 21) {
    const Range piece{pieces[index].to, pieces[index].bytes};
    expect(resources.holds(piece, 13) && resources.holds({piece.address - 1, piece.bytes + 2}, 0),
           "each piece lands exactly");
  }
}

/// It stands for another vendor's fence.
class PromisedFence final : public Fence {
 public:
  explicit PromisedFence(std::promise<void>& promise) : future_{promise.get_future()} {}
  void record(NativeStream /*stream*/) override {}
  [[nodiscard]] bool is_done() const override {
    return future_.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  }
  void wait() const override { future_.wait(); }

 private:
  std::shared_future<void> future_;
};

void a_stream_waits_for_another_vendor(Driver& driver) {
  const CheckResources resources{driver};
  const OwnedStream other{driver};
  const auto fence = driver.make_fence();
  {
    std::promise<void> promise;
    driver.order_after(resources.stream(), std::make_shared<PromisedFence>(promise));
    fence->record(resources.stream());
    // The other vendor may in turn be waiting for a task of this device.
    if (driver.capabilities().waits_side_by_side) {
      driver.enqueue(other.get(), [] {});
      driver.synchronize(other.get());
    }
    expect(!fence->is_done() && !driver.is_idle(resources.stream()), "the stream is held back");
  }
  fence->wait();
}

void tasks_run_in_order(Driver& driver) {
  const CheckResources resources{driver};
  const auto order = std::make_shared<std::vector<int>>();
  for (int task = 0; task < 4; ++task)
    driver.enqueue(resources.stream(), [order, task] { order->push_back(task); });
  driver.synchronize(resources.stream());
  expect(*order == std::vector{0, 1, 2, 3}, "each task has run, after the one before");
}

void pages_of_mixed_sizes_join(Driver& driver) {
  CheckResources resources{driver};
  const std::size_t page = resources.page_bytes();
  const Range range = resources.addresses(4 * page, 8 * page);
  expect(range.address % (8 * page) == 0, "addresses have the alignment that was asked for");
  resources.map({range.address, page}, resources.page(page));
  resources.map({range.address + page, 3 * page}, resources.page(3 * page));
  driver.fill(resources.stream(), range, 3);
  expect(resources.holds(range, 3), "a write spans both pages");
}

void a_page_keeps_its_data_when_moved(Driver& driver) {
  CheckResources resources{driver};
  const PageHandle page = resources.page(resources.page_bytes());
  {
    const Range old = resources.addresses(resources.page_bytes(), resources.page_bytes());
    driver.pages()->map(old, page);
    const ScopeExit unmap{[&] { driver.pages()->unmap(old); }};
    driver.pages()->grant_access(old);
    driver.fill(resources.stream(), old, 4);
    driver.synchronize(resources.stream());
  }
  expect(resources.holds(resources.map_anywhere(page), 4), "the data is at the new address");
}

void a_page_shows_at_two_addresses(Driver& driver) {
  CheckResources resources{driver};
  const PageHandle page = resources.page(resources.page_bytes());
  const Range first = resources.map_anywhere(page);
  resources.close_gate(resources.stream());
  driver.fill(resources.stream(), first, 5);
  const Range second = resources.map_anywhere(page);
  resources.open_gate();
  expect(resources.holds(second, 5), "a write through one address is read through the other");
}

void host_pages_hold_data(Driver& driver) {
  CheckResources resources{driver};
  const Range range =
      resources.map_anywhere(resources.page(resources.page_bytes(), {PageKind::Location::host}));
  driver.fill(resources.stream(), range, 6);
  expect(resources.holds(range, 6), "the page keeps what was written");
}

void a_fence_follows_its_stream(Driver& driver) {
  CheckResources resources{driver};
  const auto fence = driver.make_fence();
  expect(fence->is_done(), "a new fence is done");
  resources.close_gate(resources.stream());
  fence->record(resources.stream());
  expect(!fence->is_done(), "a fence behind held work is not done");
  resources.open_gate();
  fence->wait();
  expect(fence->is_done(), "a fence is done after a wait");
}

void the_wait_for_all_work_waits(Driver& driver) {
  CheckResources resources{driver};
  const Range chunk = resources.chunk(resources.page_bytes());
  resources.close_gate(resources.stream());
  driver.fill(resources.stream(), chunk, 9);
  std::atomic<bool> is_open{false};
  const std::jthread opener{[&] {
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    is_open = true;
    resources.open_gate();
  }};
  driver.wait_for_all_work();
  expect(is_open, "the wait lasts until held work has run");
}

void a_stream_waits_for_a_destroyed_one(Driver& driver) {
  CheckResources resources{driver};
  const Range chunk = resources.chunk(resources.page_bytes());
  const auto fence = driver.make_fence();
  {
    const OwnedStream writer{driver};
    resources.close_gate(writer.get());
    driver.fill(writer.get(), chunk, 7);
    fence->record(writer.get());
  }
  driver.order_after(resources.stream(), fence);
  fence->record(driver.default_stream());  // The wait above must keep the old point.
  driver.fill(resources.stream(), chunk, 8);
  std::this_thread::sleep_for(std::chrono::milliseconds{5});
  resources.open_gate();
  driver.synchronize(resources.stream());
  driver.synchronize_device();
  expect(resources.holds(chunk, 8), "the waiting stream writes last");
}

void stream_ids_are_never_reissued(Driver& driver) {
  std::set<std::uint64_t> ids{0, driver.stream_id(driver.default_stream())};
  for (int round = 0; round < 16; ++round) {
    const OwnedStream stream{driver};
    driver.check_stream(stream.get());
    expect(driver.kind_of(stream.get()) == StreamKind::ordinary, "a new stream is an ordinary one");
    expect(!driver.is_capturing(stream.get()), "a new stream is not capturing");
    expect(ids.insert(driver.stream_id(stream.get())).second, "each stream has a new id");
  }
}

void works_from_a_new_thread(Driver& driver) {
  const OwnedStream stream{driver};
  const std::uint64_t id = driver.stream_id(stream.get());
  const auto fence = driver.make_fence();
  std::async(std::launch::async, [&] {
    expect(driver.stream_id(stream.get()) == id, "a stream has one id in all threads");
    fence->record(stream.get());
    fence->wait();
    a_fence_follows_its_stream(driver);
  }).get();
}

std::string_view always(const Driver& /*driver*/) { return {}; }
std::string_view pinned(const Driver& driver) {
  return driver.info().has(MemoryKind::pinned) ? "" : "pinned memory";
}
std::string_view shareable(const Driver& driver) {
  return driver.info().has(MemoryKind::shareable) ? "" : "shareable memory";
}
std::string_view pages(const Driver& driver) { return driver.pages() != nullptr ? "" : "page mapping"; }
std::string_view aliases(const Driver& driver) {
  return driver.capabilities().aliases_pages ? "" : "page aliasing";
}
std::string_view host_pages(const Driver& driver) {
  return driver.capabilities().host_pages ? "" : "host pages";
}

constexpr std::array all_conformance_checks{
    ConformanceCheck{"reports_its_memory", always, reports_its_memory},
    ConformanceCheck{"chunks_hold_data", always, chunks_hold_data},
    ConformanceCheck{"copies_rows", always, copies_rows},
    ConformanceCheck{"copies_within_and_between_chunks", always, copies_within_and_between_chunks},
    ConformanceCheck{"gathers_pieces", always, gathers_pieces},
    ConformanceCheck{"pinned_chunks_are_the_hosts_too", pinned, pinned_chunks_are_the_hosts_too},
    ConformanceCheck{"shareable_chunks_hold_data", shareable, shareable_chunks_hold_data},
    ConformanceCheck{"pages_of_mixed_sizes_join", pages, pages_of_mixed_sizes_join},
    ConformanceCheck{"a_page_keeps_its_data_when_moved", pages, a_page_keeps_its_data_when_moved},
    ConformanceCheck{"a_page_shows_at_two_addresses", aliases, a_page_shows_at_two_addresses},
    ConformanceCheck{"host_pages_hold_data", host_pages, host_pages_hold_data},
    ConformanceCheck{"the_wait_for_all_work_waits", always, the_wait_for_all_work_waits},
    ConformanceCheck{"a_fence_follows_its_stream", always, a_fence_follows_its_stream},
    ConformanceCheck{"a_stream_waits_for_a_destroyed_one", always, a_stream_waits_for_a_destroyed_one},
    ConformanceCheck{"a_stream_waits_for_another_vendor", always, a_stream_waits_for_another_vendor},
    ConformanceCheck{"tasks_run_in_order", always, tasks_run_in_order},
    ConformanceCheck{"stream_ids_are_never_reissued", always, stream_ids_are_never_reissued},
    ConformanceCheck{"works_from_a_new_thread", always, works_from_a_new_thread},
};

}  // namespace

std::span<const ConformanceCheck> conformance_checks() { return all_conformance_checks; }

}  // namespace plimsoll::detail
