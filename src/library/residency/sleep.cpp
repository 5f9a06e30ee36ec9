#include "library/residency/sleep.hpp"

#include <algorithm>
#include <future>
#include <plimsoll/size.hpp>

#include "library/driver/host_task_queue.hpp"
#include "library/heap/alias_cache.hpp"
#include "library/residency/pager.hpp"
#include "library/residency/sleep_copies.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"
#include "support/os/pages.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {
namespace {

std::size_t bytes_of_pages(std::span<const SleepPage> pages) {
  std::size_t bytes = 0;
  for (const SleepPage& page : pages) bytes += page.home.bytes;
  return bytes;
}

/// Returns where aliases map the pages, which are sorted by address.
std::vector<std::pair<Range, const SleepPage*>> aliases_of(Backing& backing,
                                                           std::span<const SleepPage> pages) {
  std::vector<std::pair<Range, const SleepPage*>> found;
  if (const AliasCache* aliases = backing.aliases()) {
    aliases->for_each_mapping([&](Address home, Range range) {
      const auto page =
          std::ranges::lower_bound(pages, home, {}, [](const SleepPage& each) { return each.home.address; });
      if (page != pages.end() && page->home.address == home) found.emplace_back(range, &*page);
    });
  }
  return found;
}

void take_memory_away(HeapState& heap, std::span<SleepPage> pages) {
  const HeapCall own;
  Pages& mapper = *heap.driver.pages();
  for (const auto& [range, page] : aliases_of(*heap.backing, pages)) mapper.unmap(range);
  for (SleepPage& page : pages) {
    const auto [home, bytes] = page.home;
    mapper.unmap(page.home);
    mapper.release_page(heap.backing->pages().find(home)->second.handle, bytes);
    heap.backing->note_asleep(home);
    heap.closed_pages.find(home)->second.contents = std::move(page.contents);
  }
}

/// Maps all of them, or throws and maps none.
void map_aliases_again(HeapState& heap, std::span<const SleepPage> pages) {
  const HeapCall own;
  Pages& mapper = *heap.driver.pages();
  const auto aliases = aliases_of(*heap.backing, pages);
  std::size_t mapped_count = 0;
  ScopeExit undo{[&] {
    for (const auto& [range, page] : std::span{aliases}.first(mapped_count)) mapper.unmap(range);
  }};
  for (const auto& [range, page] : aliases) {
    mapper.map(range, page->handle.value_or(0));
    ++mapped_count;
    mapper.grant_access(range);
  }
  undo.dismiss();
}

void release_new_memory(Pages& mapper, std::span<const SleepPage> pages) noexcept {
  const HeapCall own;
  for (const SleepPage& page : pages) {
    if (!page.handle) continue;
    mapper.unmap(page.home);
    mapper.release_page(*page.handle, page.home.bytes);
  }
}

/// Names the one queue of such frees.
constexpr char freeing_queue = 0;

/// To wait for the kernel would add a fifth to a wake. The budget need not wait either, because the kernel
/// takes memory back several times faster than anybody can fill it.
void free_contents_soon(Range contents) noexcept {
  const auto free = [contents] { os::free_addresses(contents); };
  if (!attempt([&] { run_for_stream(&freeing_queue, 0, free); })) free();
}

void finish_freeing_contents() {
  const auto done = std::make_shared<std::promise<void>>();
  const auto future = done->get_future();
  run_for_stream(&freeing_queue, 0, [done] { done->set_value(); });
  future.wait();
}

thread_local unsigned hold_off_count = 0;

void refuse_callback_if(bool is_moving) {
  if (is_moving)
    fail(ErrorCode::invalid_argument, "a callback cannot sleep or wake while the device's pages are moving");
}

std::string blocks_named(LabelId label) {
  return label != 0 ? fmt::format("the blocks labelled {}", in_quotes(label_text(label))) : "its blocks";
}

}  // namespace

Sleep::HoldOff::HoldOff(std::shared_mutex& falling_asleep) : lock_{falling_asleep} { ++hold_off_count; }

Sleep::HoldOff::~HoldOff() { --hold_off_count; }

template <class Step>
auto Sleep::locked(Heap& heap, Step step) {
  const std::lock_guard lock{heap.group_.mutex()};
  const SubheapSet::Lock subheaps{heap.state_.subheaps};
  return step(heap.state_);
}

boost::container::static_vector<Heap*, 2> Sleep::heaps() const {
  if (overflow_.pager() == nullptr) return {&heap_};
  return {&heap_, &overflow_.paged_heap()};
}

/// Lasts as long as one sleep or wake.
class Sleep::Turn {
 public:
  explicit Turn(Sleep& owner) : owner_{owner}, lock_{owner.turn_mutex_, std::defer_lock} {
    refuse_callback_if(hold_off_count != 0);
    lock_.lock();
    const Driver& driver = owner.heap_.state_.driver;
    if (driver.pages() == nullptr || driver.capabilities().addresses_hold_pages) {
      fail(ErrorCode::unsupported, "the blocks of {} cannot sleep, because {}", driver.info().name,
           driver.pages() == nullptr ? "it does not map pages"
                                     : "its driver frees a page only together with its addresses");
    }
    refuse_callback_if(locked(owner.heap_, [](const HeapState& heap) { return heap.are_closed_pages_busy; }));
    tidy_up();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    attempt([&] { tidy_up(); });
  }

 private:
  void tidy_up() {
    locked(owner_.heap_, [&](HeapState& heap) {
      heap.are_closed_pages_busy = false;
      heap.drop_empty_closed_pages({0, SIZE_MAX});
    });
    owner_.may_have_sleepers_ = std::ranges::any_of(owner_.heaps(), [](Heap* each) {
      return locked(*each, [](const HeapState& heap) { return !heap.sleeping_blocks.empty(); });
    });
    owner_.heap_.state_.account.waiters().wake();
  }

  Sleep& owner_;
  std::unique_lock<std::recursive_mutex> lock_;
};

Sleep::~Sleep() { heap_.state_.closed_pages.clear(); }

std::size_t Sleep::sleep(LabelId label, bool discards) {
  const Turn turn{*this};
  Pager* const pager = overflow_.pager();
  SleepPlan plan;
  SleepPlan paged;
  std::uint64_t marked_at = 0;
  ScopeExit undo{[&] {
    attempt([&] {
      locked(heap_, [&](HeapState& heap) { carry_out_wake(heap, plan); });
      if (pager == nullptr) return;
      pager->mark_awake(paged.blocks);
      locked(overflow_.paged_heap(), [&](HeapState& heap) { carry_out_wake(heap, paged); });
    });
  }};
  {
    const std::lock_guard alone{falling_asleep_};
    may_have_sleepers_ = true;
    locked(heap_, [&](HeapState& heap) {
      heap.are_closed_pages_busy = true;
      mark_sleeping_blocks(heap, label, discards, plan);
      close_sleeping_pages(heap, label, discards, plan);
    });
    if (pager != nullptr) {
      // Under the heap's locks, no address can pass to another block between the two markings.
      locked(overflow_.paged_heap(), [&](HeapState& heap) {
        mark_sleeping_blocks(heap, label, discards, paged);
        marked_at = pager->mark_asleep(paged.blocks, discards);
      });
    }
  }
  // The pages are closed first, so that this covers the work on every block that was ever on them.
  plan.work.add(paged.work);
  wait_for(plan.work);
  give_host_memory(plan.pages, label);
  download_pages(heap_.state_.driver, plan.pages, take_staging_);
  std::size_t bytes = heap_.trim(true) + bytes_of_pages(plan.pages);
  if (pager != nullptr) pager->send_sleepers_away(marked_at);
  locked(heap_, [&](HeapState& heap) { take_memory_away(heap, plan.pages); });
  undo.dismiss();
  attempt([&] { bytes += overflow_.trim_paged(true); });
  return bytes;
}

void Sleep::wait_for(const SyncPoints& work) const {
  // Some of it may be another device's.
  work.refresh();
  for (const auto& [timeline, epoch] : work) {
    if (timeline->is_fenced(epoch)) timeline->wait(epoch);
  }
  heap_.state_.driver.wait_for_all_work();
}

void Sleep::give_host_memory(std::span<SleepPage> pages, LabelId label) {
  const std::size_t bytes = bytes_of_contents(pages);
  if (bytes == 0) return;

  Range rest;
  const auto take = [&] {
    // The kernel would sooner kill a process than refuse a touch.
    if (bytes > os::available_memory_bytes()) finish_freeing_contents();
    if (bytes > os::available_memory_bytes()) throw DriverOutOfMemory{"the machine lacks the free memory"};
    Range taken{os::reserve_addresses(bytes, os::large_page_bytes), bytes};
    ScopeExit undo{[&] { os::free_addresses(taken); }};
    os::map_private(taken);
    undo.dismiss();
    rest = taken;
  };
  const ScopeExit free_rest{[&] {
    if (rest.bytes != 0) os::free_addresses(rest);
  }};
  const std::shared_ptr<BudgetCharge> charge = kind_heaps_.staging().heap.set_aside(
      {.action = "keep sleeping contents of", .bytes = bytes, .label = label},
      BudgetCharge::Purpose::reservation, take);
  for (SleepPage& page : pages) {
    if (!page.has_contents) continue;
    const Range part{rest.address, page.home.bytes};
    rest = between(part.end(), rest.end());
    page.contents = {pointer_to(part.address), [part, charge](void* /*start*/) {
                       free_contents_soon(part);
                       charge->refund(part.bytes);
                     }};
  }
}

void Sleep::wake(LabelId label) {
  const Turn turn{*this};
  Pager* const pager = overflow_.pager();
  if (pager == nullptr) {
    wake_ordinary_blocks(label);
    return;
  }
  Heap& paged_heap = overflow_.paged_heap();
  const SleepPlan paged = locked(paged_heap, [&](const HeapState& heap) { return plan_wake(heap, label); });
  pager->wake(paged.blocks, [&] { wake_ordinary_blocks(label); });
  locked(paged_heap, [&](HeapState& heap) { carry_out_wake(heap, paged); });
}

void Sleep::wake_ordinary_blocks(LabelId label) {
  std::unique_ptr<BudgetCharge> room;
  SleepPlan plan = make_room(label, room);
  try {
    restore(plan, room);
  } catch (const DriverOutOfMemory& error) {
    const std::size_t bytes = bytes_of_pages(plan.pages);
    const auto balance = heap_.state_.account.balance();
    throw OutOfMemory{
        {bytes, balance.budget_bytes, balance.held_bytes},
        fmt::format("out of memory on {}: cannot wake {} for {}. The device itself has no more: {}",
                    heap_.options_.name, format_size(bytes), blocks_named(label), error.what())};
  }
}

SleepPlan Sleep::make_room(LabelId label, std::unique_ptr<BudgetCharge>& room) {
  // The pressure callback may change what sleeps, so the plan is made again after each try.
  for (std::size_t room_bytes = 0;;) {
    std::size_t bytes = 0;
    std::optional<SleepPlan> plan = locked(heap_, [&](HeapState& heap) -> std::optional<SleepPlan> {
      SleepPlan made = plan_wake(heap, label);
      bytes = bytes_of_pages(made.pages);
      if (bytes > room_bytes) return std::nullopt;
      heap.are_closed_pages_busy = true;
      return made;
    });
    if (plan) return std::move(*plan);

    const auto check_card = [&] {
      if (bytes > heap_.state_.backing->available_bytes())
        throw DriverOutOfMemory{"too little of it is free"};
    };
    room = nullptr;
    room = heap_.set_aside({.action = "wake", .bytes = bytes, .label = label},
                           BudgetCharge::Purpose::reservation, check_card);
    room_bytes = bytes;
  }
}

void Sleep::restore(SleepPlan& plan, std::unique_ptr<BudgetCharge>& room) {
  Driver& driver = heap_.state_.driver;
  ScopeExit undo{[&] { release_new_memory(*driver.pages(), plan.pages); }};
  map_and_upload_pages(driver, plan.pages, take_staging_);
  locked(heap_, [&](HeapState& heap) {
    map_aliases_again(heap, plan.pages);
    undo.dismiss();
    // Nobody else charges the budget while the mutex is held.
    room = nullptr;
    for (const SleepPage& page : plan.pages)
      heap.backing->note_awake(page.home.address, page.handle.value_or(0));
    carry_out_wake(heap, plan);
  });
}

std::optional<LabelId> Sleep::label_in(Range range) const {
  for (Heap* heap : heaps()) {
    const std::lock_guard lock{heap->group_.mutex()};
    const auto& blocks = heap->state_.sleeping_blocks;
    const auto above = blocks.lower_bound(range.end());
    if (above == blocks.begin()) continue;
    const auto& [address, block] = *std::prev(above);
    if (address + block.bytes > range.address) return block.label;
  }
  return std::nullopt;
}

void Sleep::refuse_sleeping_block(Range range) const {
  if (const auto label = label_in(range)) {
    fail(ErrorCode::invalid_argument, "the memory at {:#x} is asleep: have {} wake {} first", range.address,
         heap_.options_.name, blocks_named(*label));
  }
}

void Sleep::keep_awake(Address address) {
  const auto not_now = hold_off();
  refuse_if_asleep({address, 1});
  for (Heap* each : heaps()) {
    const auto block = each->block_around(address);
    if (!block) continue;
    locked(*each, [&](const HeapState& heap) {
      for (Subheap* subheap : heap.subheaps.all()) {
        if (Node* node = subheap->blocks.find(block->range.address))
          subheap->extras_of(node).stays_awake = true;
      }
    });
  }
}

}  // namespace plimsoll::detail
