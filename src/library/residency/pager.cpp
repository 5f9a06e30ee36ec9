#include "library/residency/pager.hpp"

#include <algorithm>

#include "library/heap/page_rule.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"

namespace plimsoll::detail {
namespace {

/// Host pages cannot be swapped out, so the kernel would kill a process that took the last of the memory.
std::size_t pinnable_bytes() {
  constexpr std::size_t kept_bytes = std::size_t{256} << 20U;
  return excess(os::available_memory_bytes(), kept_bytes);
}

/// Lets the other heaps of the budget take the pager's room.
class PagerReclaimer final : public Reclaimer {
 public:
  explicit PagerReclaimer(std::weak_ptr<Pager> pager) noexcept
      : Reclaimer{Kind::eviction}, pager_{std::move(pager)} {}

  bool reclaim(const Shortage& /*shortage*/, std::size_t lacking_bytes) override {
    const auto pager = pager_.lock();
    return pager && pager->give_back(lacking_bytes, true) != 0;
  }

 private:
  std::weak_ptr<Pager> pager_;
};

/// Lets the heaps in host memory have the host pages that the pager does not need.
class HostPageReclaimer final : public Reclaimer {
 public:
  explicit HostPageReclaimer(std::weak_ptr<Pager> pager) noexcept
      : Reclaimer{Kind::unused_memory}, pager_{std::move(pager)} {}

  bool reclaim(const Shortage& /*shortage*/, std::size_t /*lacking_bytes*/) override {
    const auto pager = pager_.lock();
    return pager && pager->release_unused_host_pages();
  }
  std::string advice() override {
    const auto pager = pager_.lock();
    return pager ? pager->describe_host_pages() : "";
  }

 private:
  std::weak_ptr<Pager> pager_;
};

}  // namespace

std::shared_ptr<Pager> Pager::create(Driver& driver, Gate& gate, HeapGroup& device,
                                     std::shared_ptr<HeapGroup> host) {
  // The size of the pages follows from the room that there is now.
  gate.trim_others(driver.info().name.c_str());
  std::shared_ptr<Pager> pager{new Pager{driver, gate, device, std::move(host)}};
  device.account().add_reclaimer(std::make_shared<PagerReclaimer>(pager));
  pager->host_.account().add_reclaimer(std::make_shared<HostPageReclaimer>(pager));
  gate.add_pager(pager->name(), *pager);
  return pager;
}

Pager::Pager(Driver& driver, Gate& gate, HeapGroup& device, std::shared_ptr<HeapGroup> host)
    : driver_{driver},
      gate_{gate},
      host_group_{std::move(host)},
      device_{driver, device, {}, [this] { return gate_.room_bytes(name()); }},
      host_{driver,
            *host_group_,
            {PageKind::Location::host},
            [this] { return std::min(pinnable_bytes(), gate_.host_room_bytes()); }},
      page_bytes_{paged_page_bytes(device_.room_bytes(), driver.info().page_bytes)} {}

Pager::~Pager() { gate_.remove_pager(*this); }

std::unique_ptr<Backing> Pager::make_backing() {
  return make_mapped_backing(driver_, heap_group_.account(),
                             {.pages = &pages_, .large_page_bytes = page_bytes_});
}

Pager::Admission Pager::admit(Range block, bool may_overflow) {
  const std::lock_guard lock{mutex_};
  blocks_.begin_call();
  blocks_.count_allocation();
  PageList blank;
  for (const auto& [place, page] : pages_.touching(block)) {
    const bool is_blank = page->memory == nullptr || (page->is_on_host() && blocks_.is_dead(*page));
    if (is_blank && (blank.empty() || page != blank.front())) blank.push_back(page);
  }
  if (!attempt([&] { pages_.add_places(block); })) return Admission::lacks_room;
  const BlockPart& part = blocks_.add(block, pages_, history_.now());
  ScopeExit forget{[&] { blocks_.remove(blocks_.extract(block.address).mapped(), {}); }};
  const std::uint64_t refusals = gate_waits_.refusals;
  const bool is_backed = blank.empty() || back_with_memory(blank, may_overflow);
  if (!may_overflow && gate_waits_.refusals != refusals) return Admission::lacks_gate;
  if (!is_backed) return Admission::lacks_room;
  forget.dismiss();
  note_needed(part);
  return Admission::done;
}

bool Pager::back_with_memory(const PageList& blank, bool may_overflow) {
  const std::size_t bytes = blank.front()->bytes;
  if (!may_overflow && total_bytes_of(blank) > policy_.capacity_bytes()) return false;
  const std::size_t lacking_bytes = excess(blank.size(), device_.stock(bytes, blank.size())) * bytes;
  const std::size_t lacking_count = round_up(lacking_bytes, page_bytes_) / page_bytes_;
  if (lacking_count != 0) has_been_short_ = true;
  const std::size_t on_host_before = on_host_bytes();
  PagingPlan plan = policy_.for_block(blank, lacking_count, may_overflow);
  if (plan.dropped.size() < lacking_count && !may_overflow) return false;
  if (plan.dropped.size() < lacking_count) note_shortage();
  borrow_for(plan);
  carry_out(std::move(plan));

  // A vacant page needs no gate, because no work can touch it.
  map_vacant(blank, device_);
  const std::size_t on_host_after_gate = on_host_bytes();
  if (may_overflow) map_vacant(blank, host_);
  if (on_host_bytes() > on_host_after_gate) tell_gate({});
  if (on_host_bytes() > on_host_before) ++overflow_count_;
  return std::ranges::none_of(blank, [](const MovablePage* page) { return page->memory == nullptr; });
}

void Pager::map_vacant(const PageList& pages, PagePool& pool) {
  std::vector<PageMove> moves;
  for (MovablePage* page : pages) {
    if (page->memory == nullptr) moves.push_back({page});
  }
  if (moves.empty()) return;
  const std::size_t bytes = pages.front()->bytes;
  moves.resize(std::min(moves.size(), pool.stock(bytes, moves.size())));
  for (PageMove& move : moves) move.to = pool.take(bytes);
  pages_.exchange(moves, is_reached_);
}

/// Links the pages that had no memory in the order in which blocks come to need them.
void Pager::note_needed(const BlockPart& part) {
  for (const auto& page : part.pages) {
    if (!std::exchange(page->was_vacant, false) || page->bytes != page_bytes_) continue;
    if (const auto last = last_needed_.lock()) last->successor = page;
    last_needed_ = page;
  }
}

bool Pager::free(Address address, bool to_cache, const std::function<SyncPoints()>& free_in_heap) {
  std::unique_lock lock{mutex_};
  auto block = blocks_.extract(address);
  if (!block) return false;
  lock.unlock();
  ScopeExit put_back{[&] {
    lock.lock();
    blocks_.put_back(std::move(block));
  }};
  const SyncPoints later_work = free_in_heap();
  put_back.dismiss();
  lock.lock();
  for (const auto& [start, part] : block.mapped().parts) history_.note_free(part.trail);
  if (to_cache) blocks_.keep_for_this_thread(block.mapped());
  blocks_.note_lifetime(block.mapped());
  blocks_.remove(block.mapped(), later_work);
  return true;
}

bool Pager::before_submission(const Submission& submission) noexcept {
  // A heap makes some commands of that sort while it holds its group's mutex.
  if (submission.kernel == 0 && submission.ranges.empty()) return false;
  bool wants_duration = false;
  attempt([&] {
    const std::lock_guard lock{mutex_};
    if (has_long_fitted()) return;
    blocks_.begin_call();
    const std::size_t huge_bytes = has_been_short_ ? device_.held_bytes() / 4 : SIZE_MAX;
    const auto& operands = blocks_.operands_of(submission, huge_bytes);
    record_submission(submission, operands);
    if (host_.held_bytes() == 0) return;

    PagingPlan plan = policy_.for_operands(operands);
    if (!plan.evicted.empty()) note_shortage();
    borrow_for(plan);
    carry_out(std::move(plan));
    use_idle_room();
    std::size_t left_bytes = 0;
    for (const PagedBlocks::Operand& operand : operands) left_bytes += operand.part->bytes_on_host();
    // With less, the time would be that of the launch.
    constexpr std::size_t least_timed_bytes = std::size_t{2} << 20U;
    wants_duration = left_bytes >= least_timed_bytes &&
                     history_.costs().wants_duration(submission.kernel, left_bytes, history_.now());
  });
  return wants_duration;
}

/// Counts one submission. A job that fits, and has stopped growing, is not worth the look-ups.
bool Pager::has_long_fitted() noexcept {
  constexpr std::uint64_t long_count = 4096;
  if (host_.held_bytes() != 0 || fitting_.peak_bytes != blocks_.peak_live_page_bytes())
    fitting_ = {.peak_bytes = blocks_.peak_live_page_bytes()};
  return ++fitting_.submissions > long_count;
}

void Pager::record_submission(const Submission& submission, std::span<const PagedBlocks::Operand> operands) {
  trails_.clear();
  for (const auto& [part, share, position] : operands) trails_.push_back({&part->trail, share, position});
  history_.add(submission.kernel, trails_, blocks_.live_page_bytes(), has_been_short_);
}

void Pager::note_duration(std::uint64_t kernel, std::chrono::nanoseconds duration) noexcept {
  const std::lock_guard lock{mutex_};
  history_.costs().note_duration(kernel, duration);
}

void Pager::note_shortage() noexcept {
  constexpr Tick longest_watch = 1U << 16U;
  // The room that seemed unused was not, so the next watch is longer.
  if (watch_.has_loaded) watch_.least_ticks = std::min(4 * watch_.least_ticks, longest_watch);
  watch_ = {.started_at = history_.now(), .least_ticks = watch_.least_ticks};
  has_been_short_ = true;
}

/// Brings back what no submission names, as when kernels follow pointers in memory.
void Pager::use_idle_room() {
  // A job that has fitted for so many watches gets its host memory back.
  constexpr unsigned watches_before_release = 16;
  watch_.peak_bytes = std::max(watch_.peak_bytes, blocks_.live_page_bytes());
  if (history_.now() - watch_.started_at <= std::max(watch_.least_ticks, history_.period())) return;
  watch_.started_at = history_.now();
  if (on_host_bytes() != 0) trim_others();
  const std::size_t peak_bytes = std::exchange(watch_.peak_bytes, 0);
  const std::size_t room_bytes = excess(policy_.capacity_bytes() + on_host_bytes(), peak_bytes);
  const bool all_fits = room_bytes >= on_host_bytes();
  PagingPlan plan = policy_.for_unused_room(all_fits ? room_bytes : excess(room_bytes, 2 * page_bytes_));
  if (!plan.loaded.empty()) {
    watch_.has_loaded = true;
    watch_.quiet_count = 0;
  } else if (all_fits && ++watch_.quiet_count == watches_before_release) {
    plan.dropped = policy_.dead_host_pages();
  }
  carry_out(std::move(plan));
  if (watch_.quiet_count >= watches_before_release) host_.release_spares(SIZE_MAX);
}

void Pager::load(const PageList& pages) {
  carry_out(policy_.for_demand(pages));
  // Small pages are made from the room that large ones have left, and only while the gate is open.
  PageList rest = pages;
  std::erase_if(rest,
                [&](const MovablePage* page) { return !page->is_on_host() || page->bytes == page_bytes_; });
  carry_out({.loaded = std::move(rest)});
}

void Pager::pin(Address address) noexcept {
  const std::lock_guard lock{mutex_};
  PagedBlocks::Block* block = blocks_.find(address);
  if (block == nullptr) return;
  attempt([&] { move_pages_of(*block, block->range, PageKind::Location::device); });
  for (auto& [start, part] : block->parts) part.is_pinned = true;
}

void Pager::move(Range range, PageKind::Location to) {
  const std::lock_guard lock{mutex_};
  if (PagedBlocks::Block* block = blocks_.find(range.address)) move_pages_of(*block, range, to);
}

void Pager::move_pages_of(PagedBlocks::Block& block, Range range, PageKind::Location to) {
  blocks_.begin_call();
  const bool loads = to == PageKind::Location::device;
  PageList pages;
  for (const auto& [place, page] : pages_.touching(range)) {
    const auto is_own = [&](const BlockPart* part) { return block.range.contains(part->range); };
    const Range used =
        between(std::max(place, block.range.address), std::min(place + page->bytes, block.range.end()));
    const bool moves = loads ? page->is_on_host()
                             : page->is_on_device() && page->bytes == page_bytes_ && range.contains(used) &&
                                   std::ranges::all_of(page->parts, is_own);
    if (moves && !PagingPolicy::is_pinned(*page) && (pages.empty() || page != pages.front()))
      pages.push_back(page);
  }
  if (!loads) {
    note_shortage();
    carry_out({.evicted = std::move(pages)});
    return;
  }
  for (auto& [start, part] : block.parts) {
    if (start < range.end() && range.address < part.range.end()) blocks_.protect(part, history_.now());
  }
  load(pages);
}

std::size_t Pager::give_back(std::size_t bytes, bool may_evict) noexcept {
  const std::lock_guard lock{mutex_};
  blocks_.count_allocation();
  return release_pages(bytes, may_evict ? 0 : PagingPolicy::no_eviction);
}

std::size_t Pager::lend(std::size_t bytes, std::uint64_t submissions) noexcept {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  return lock ? release_pages(bytes, history_.now() + submissions) : 0;
}

/// Another pager of the device may have pages that are needed later than those which the plan evicts.
void Pager::borrow_for(PagingPlan& plan) {
  const auto balance = device_.account().balance();
  const std::size_t bytes = std::min(total_bytes_of(plan.evicted), balance.budget_bytes - balance.held_bytes);
  if (bytes < page_bytes_) return;
  // A clear margin keeps the two from taking turns.
  const Tick submissions = 2 * excess(plan.evicted_until, history_.now());
  if (gate_.borrow(name(), *this, bytes, submissions) == 0) return;
  const std::size_t spare_count = device_.stock(page_bytes_, 0);
  const std::size_t new_count = device_.stock(page_bytes_, spare_count + plan.evicted.size()) - spare_count;
  plan.evicted.resize(plan.evicted.size() - new_count);
}

std::size_t Pager::release_pages(std::size_t bytes, Tick idle_until) noexcept {
  blocks_.begin_call();
  attempt([&] {
    const std::size_t lacking_bytes = std::min(excess(bytes, device_.spare_bytes()), device_.held_bytes());
    PagingPlan plan = policy_.free_pages(round_up(lacking_bytes, page_bytes_) / page_bytes_, idle_until);
    if (!plan.evicted.empty()) note_shortage();
    carry_out(std::move(plan));
  });
  return device_.release_spares(bytes);
}

void Pager::release_spares() {
  const std::lock_guard lock{mutex_};
  host_.release_spares(SIZE_MAX);
  device_.release_spares(SIZE_MAX);
}

bool Pager::release_unused_host_pages() {
  const std::lock_guard lock{mutex_};
  if (host_.release_spares(SIZE_MAX) != 0) return true;
  blocks_.count_host_request();
  carry_out({.dropped = policy_.dead_host_pages()});
  return host_.release_spares(SIZE_MAX) != 0;
}

std::string Pager::describe_host_pages() {
  const std::lock_guard lock{mutex_};
  return host_.held_bytes() == 0 ? ""
                                 : fmt::format("Pages of {} that are on the host take {}", name(),
                                               format_size(host_.held_bytes()));
}

std::size_t Pager::held_bytes() {
  const std::lock_guard lock{mutex_};
  return device_.held_bytes();
}

void Pager::carry_out(PagingPlan plan) {
  plan.evicted.resize(std::min(plan.evicted.size(), host_.stock(page_bytes_, plan.evicted.size())));
  const auto is_large = [&](const MovablePage* page) { return page->bytes == page_bytes_; };
  const auto large_count = static_cast<std::size_t>(std::ranges::count_if(plan.loaded, is_large));
  const std::size_t freed_count = plan.dropped.size() + plan.evicted.size();
  std::size_t stocked_count =
      std::min(large_count, device_.stock(page_bytes_, excess(large_count, freed_count)));
  if (large_count != plan.loaded.size())
    stocked_count += device_.stock(driver_.info().page_bytes, plan.loaded.size() - large_count);

  const bool replaces_host_pages =
      std::ranges::any_of(plan.blank, &MovablePage::is_on_host) && device_.spare_bytes() != 0;
  if ((freed_count == 0 && stocked_count == 0 && !replaces_host_pages) || !close_gate()) return;
  const auto start = Clock::now();
  PagingRecord record;
  {
    const ScopeExit open{[&] { gate_.open(); }};
    move_within_gate(plan, record);
  }
  record.lost = Clock::now() - start;
  // To shift memory between dead pages is no paging yet.
  if (host_.held_bytes() != 0) tell_gate(record);
}

void Pager::tell_gate(PagingRecord record) noexcept {
  record.pager = this;
  record.on_host_bytes = on_host_bytes();
  record.peak_live_page_bytes = blocks_.peak_live_page_bytes();
  gate_.record(name(), record);
}

bool Pager::close_gate() noexcept {
  constexpr std::chrono::microseconds short_patience{200};
  constexpr std::chrono::seconds longest_patience{16};
  auto& [patience, impatient_until, refusals] = gate_waits_;
  const auto start = Clock::now();
  const bool is_patient = start >= impatient_until;
  if (driver_.is_gone()) return false;
  if (gate_.close(is_patient ? patience : short_patience)) return true;
  ++refusals;
  // The work may be waiting for the program, or just be long. So later waits are both rarer and longer.
  if (const auto end = Clock::now(); is_patient && end - start >= patience / 2) {
    impatient_until = end + (8 * patience);
    patience = std::min<Clock::duration>(2 * patience, longest_patience);
  }
  return false;
}

void Pager::move_within_gate(const PagingPlan& plan, PagingRecord& record) {
  std::vector<PageMove> moves;
  moves.reserve(plan.dropped.size() + plan.evicted.size() + plan.loaded.size() + plan.blank.size());
  // The memory of a dead page can receive a copy at once. An evicted page's cannot before its own has ended.
  std::vector<PageMemory*> unused;
  unused.reserve(moves.capacity());
  const auto add_moves = [&](const PageList& pages, bool keeps_contents) {
    for (MovablePage* page : pages) {
      if (page->is_on_device()) continue;
      PageMemory* to = device_.take(page->bytes);
      if (to == nullptr && !unused.empty() && page->bytes == page_bytes_) {
        to = unused.back();
        unused.pop_back();
      }
      if (to != nullptr) moves.push_back({page, to, keeps_contents});
    }
  };
  for (MovablePage* page : plan.dropped) {
    if (page->is_on_device()) unused.push_back(page->memory);
    moves.push_back({page});
  }
  add_moves(plan.loaded, true);
  for (MovablePage* page : plan.evicted) {
    unused.push_back(page->memory);
    moves.push_back({page, host_.take(page_bytes_), true});
  }
  add_moves(plan.blank, false);
  exchange(moves, record);

  moves.clear();
  unused.clear();
  add_moves(plan.loaded, true);
  exchange(moves, record);
}

void Pager::exchange(std::span<const PageMove> moves, PagingRecord& record) noexcept {
  const auto duration = moves.empty() ? std::nullopt : pages_.exchange(moves, is_reached_);
  if (!duration) return;
  std::size_t loaded_bytes = 0;
  std::size_t evicted_bytes = 0;
  for (const auto& [page, to, keeps_contents] : moves) {
    if (keeps_contents) (to->is_on_host ? evicted_bytes : loaded_bytes) += page->bytes;
    if (to == nullptr) page->was_vacant = true;
    // A page that was mapped ahead of its block is the last to be dropped.
    if (to != nullptr && !keeps_contents && page->parts.empty()) blocks_.note_emptied(*page);
  }
  if (loaded_bytes + evicted_bytes == 0) return;
  history_.costs().note_copy(std::max(loaded_bytes, evicted_bytes), *duration);
  record.loaded_bytes += loaded_bytes;
  record.evicted_bytes += evicted_bytes;
  record.copying += *duration;
}

std::size_t Pager::room_bytes() {
  const std::lock_guard lock{mutex_};
  return excess(policy_.capacity_bytes() + host_.held_bytes() + host_.room_bytes(),
                blocks_.live_page_bytes());
}

OutOfMemory Pager::refusal_of(const Request& request) {
  const std::size_t bytes = request.live_bytes;
  const auto device = device_.account().balance();
  const auto host = host_.account().balance();
  const std::string_view text = label_text(request.label);
  return {
      {bytes, device.budget_bytes, device.budget_bytes + std::max(excess(bytes, room_bytes()), page_bytes_)},
      fmt::format(
          "out of memory on {}: cannot allocate {}{}, even with paging. It holds {} of its budget of {}, "
          "and {} of the {} of host memory that it may use",
          name(), format_size(bytes), text.empty() ? "" : " for " + in_quotes(text),
          format_size(device.held_bytes), format_size(device.budget_bytes), format_size(host.held_bytes),
          format_size(host.held_bytes + host_.room_bytes()))};
}

void Pager::add_statistics(Statistics& statistics) {
  const Statistics heap = heap_group_.statistics();
  const std::lock_guard lock{mutex_};
  std::size_t cached_bytes = device_.spare_bytes();
  std::size_t unused_bytes = cached_bytes;
  for (const auto& page : pages_.all()) {
    if (!page->is_on_device() || !page->parts.empty()) continue;
    page->later_work.drop_finished();
    const bool is_graphs = std::ranges::any_of(
        page->later_work, [](const SyncPoint& point) { return point.timeline->is_graph_pool(); });
    std::size_t& busy_bytes = is_graphs ? statistics.graph_bytes : statistics.waiting_bytes;
    (page->later_work.empty() ? cached_bytes : busy_bytes) += page->bytes;
    unused_bytes += page->bytes;
  }
  // To visit every block would slow a job that fits.
  const std::size_t overflow_bytes =
      on_host_bytes() != 0 ? std::min(blocks_.bytes_on_host(), heap.live_bytes) : 0;
  const std::size_t live_bytes =
      std::min(heap.live_bytes - overflow_bytes, device_.held_bytes() - unused_bytes);
  statistics.live_bytes += live_bytes;
  statistics.cached_bytes += cached_bytes;
  statistics.stranded_bytes += device_.held_bytes() - unused_bytes - live_bytes;
  statistics.peak_live_bytes =
      std::min(statistics.peak_live_bytes + heap.peak_live_bytes, statistics.peak_held_bytes);
  statistics.live_blocks += heap.live_blocks;
  statistics.sleeping_bytes += heap.sleeping_bytes;
  statistics.metadata_bytes += heap.metadata_bytes;
  statistics.pages_moved += heap.pages_moved;
  statistics.mapping_calls += heap.mapping_calls;
  statistics.overflow_bytes += overflow_bytes;
  statistics.overflows += overflow_count_;
}

}  // namespace plimsoll::detail
