#include "library/device/shared_card.hpp"

#include <list>
#include <thread>

#include "library/device/idle_rule.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"
#include "support/os/machine.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail {
namespace {

using CardClock = std::chrono::steady_clock;

struct SharedCard {
  Origin origin;
  std::weak_ptr<HeapGroup> heaps;
  std::atomic<std::size_t> ranks{1};
  /// It is zero until a thread sweeps the card.
  std::atomic<std::chrono::milliseconds> idle_time{};
  /// After a wait for other ranks that was in vain, no request waits until this time.
  std::atomic<CardClock::time_point> no_wait_until{};

  /// It is held during a sweep.
  std::mutex sweep_mutex;
  bool is_exiting = false;
};

/// The list is never destroyed, and never shrinks. The process's mutex guards the list itself.
std::list<SharedCard>& shared_cards() {
  static auto* const cards = new std::list<SharedCard>;
  return *cards;
}

SharedCard* find_shared_card(const DeviceCore& core) {
  const std::lock_guard lock{process_mutex()};
  for (SharedCard& card : shared_cards()) {
    if (!card.origin.is_inherited() && card.heaps.lock() == core.heap_group()) return &card;
  }
  return nullptr;
}

void stop_sweeps() {
  std::vector<SharedCard*> cards;
  {
    const std::lock_guard lock{process_mutex()};
    for (SharedCard& card : shared_cards()) {
      if (!card.origin.is_inherited()) cards.push_back(&card);
    }
  }
  for (SharedCard* card : cards) {
    const std::lock_guard lock{card->sweep_mutex};
    card->is_exiting = true;
  }
}

void sweep_card(SharedCard& card, const std::weak_ptr<DeviceCore>& core, std::chrono::microseconds period) {
  // The device is still being opened, under this mutex. If that succeeds, it lives for ever. An owner here
  // would make it seem to be in use.
  std::unique_lock opening{process_mutex()};
  DeviceCore* const opened = core.lock().get();
  opening.unlock();
  if (opened == nullptr) return;
  HeapGroup& heaps = *opened->heap_group();
  for (IdleRule rule;;) {
    std::this_thread::sleep_for(period);
    const std::lock_guard lock{card.sweep_mutex};
    if (card.is_exiting) return;
    attempt([&] {
      if (const std::size_t bytes = rule.note_sample(heaps.idle_sample()))
        rule.note_released(heaps.trim_quietly(bytes));
    });
  }
}

void start_sweeps(SharedCard& card, DeviceCore& core, std::chrono::milliseconds idle_time) {
  // The card's driver has started, so this runs before that shuts down.
  std::atexit([] { attempt(stop_sweeps); });
  os::start_background_thread("plimsoll-idle", [&card, device = core.weak_from_this(), idle_time] {
    sweep_card(card, device, std::chrono::microseconds{idle_time} / IdleRule::samples_to_idle);
  });
  core.fence_default_frees();
  card.idle_time = idle_time;
}

}  // namespace

void note_ranks_on_card(DeviceCore& core, std::size_t ranks) {
  using namespace std::chrono_literals;
  const std::chrono::milliseconds idle_time = settings::idle_time().value_or(ranks > 1 ? 1s : 0s);
  const std::lock_guard lock{process_mutex()};
  SharedCard* card = find_shared_card(core);
  if (card == nullptr && ranks == 1 && idle_time == 0s) return;
  if (card == nullptr) card = &shared_cards().emplace_back();
  card->heaps = core.heap_group();
  card->ranks = ranks;
  if (idle_time != 0s && card->idle_time.load() == 0s) start_sweeps(*card, core, idle_time);
}

std::size_t ranks_on_card(const DeviceCore& core) {
  const SharedCard* card = find_shared_card(core);
  return card != nullptr ? card->ranks.load() : 1;
}

bool await_other_ranks(const DeviceCore& core, const Shortage& shortage) {
  Driver& driver = core.driver();
  if (driver.capabilities().overcommits ||
      shortage.needed_budget_bytes > std::min(shortage.budget_bytes, driver.info().total_bytes)) {
    return false;
  }
  SharedCard* card = find_shared_card(core);
  if (card == nullptr || card->ranks == 1 || CardClock::now() < card->no_wait_until.load()) return false;
  const auto has_room = [&] {
    return driver.free_bytes() + core.account().balance().held_bytes >= shortage.needed_budget_bytes;
  };
  if (has_room()) return false;  // Then the card was not the cause.

  const auto longest_wait = 3 * card->idle_time.load();
  for (const auto deadline = CardClock::now() + longest_wait; CardClock::now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    if (has_room()) return true;
  }
  // A program that probes for what fits, or that overflows, must not wait each time.
  card->no_wait_until = CardClock::now() + 10 * longest_wait;
  return false;
}

std::uint64_t identity_of_card(const DeviceCore& core) {
  const std::string& card = core.driver().capabilities().card;
  return std::hash<std::string>{}(os::machine_id() + " " + (card.empty() ? core.driver().info().name : card));
}

}  // namespace plimsoll::detail
