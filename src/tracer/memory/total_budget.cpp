#include "tracer/memory/total_budget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <thread>

#include "support/base/error.hpp"
#include "support/base/range.hpp"
#include "support/os/mapped_file.hpp"
#include "tracer/record/recording.hpp"

namespace plimsoll::tracer {

using SharedCount = std::atomic<std::uint64_t>;
static_assert(SharedCount::is_always_lock_free);

struct ProcessCounts {
  SharedCount held_bytes;
  /// These are being charged. Of two processes that claim the same room, at least one sees the other.
  SharedCount claimed_bytes;
  /// It only rises, and so bounds what was held while the driver was being asked.
  SharedCount ever_charged_bytes;
  SharedCount own_driver_bytes;
  /// It estimates the driver's bytes for all processes that have no figure of their own.
  SharedCount card_driver_bytes;
  /// The process has nothing to give back while these two are equal.
  SharedCount frees;
  SharedCount frees_given_back;
  /// This is the last request for room that it has answered.
  SharedCount answered;
  SharedCount has_joined;
};

/// All is zero in a new file. A figure that may be zero is stored plus one.
struct CardCounts {
  static constexpr std::size_t most_processes = 512;

  SharedCount key;
  SharedCount limit_bytes;
  SharedCount free_bytes_at_start;
  SharedCount requests;
  /// Later places have never been used.
  SharedCount places;
  std::array<ProcessCounts, most_processes> all;

  [[nodiscard]] std::span<ProcessCounts> processes() noexcept {
    return std::span{all}.first(std::min<std::size_t>(places, most_processes));
  }
};

namespace {

using detail::excess;
using TotalClock = std::chrono::steady_clock;

constexpr std::size_t most_cards = 32;
using AllCardCounts = std::array<CardCounts, most_cards>;

os::File open_counts() { return os::open_for_writing(run_settings().total_path, os::Opening::existing); }

/// It is mapped at the first use, and never unmapped. Forked children keep it.
AllCardCounts& all_card_counts() {
  static const auto* const mapped =
      new os::MappedFile{os::MappedFile::for_writing(open_counts(), 0, sizeof(AllCardCounts))};
  return *reinterpret_cast<AllCardCounts*>(mapped->data());
}

/// Each place has a byte of the file, which its process keeps locked for as long as it lives.
std::uint64_t byte_of(const ProcessCounts& place) {
  return detail::address_of(&place) - detail::address_of(&all_card_counts());
}

/// Returns what the count has afterwards.
std::uint64_t set_if_zero(SharedCount& count, std::uint64_t value) noexcept {
  std::uint64_t before = 0;
  return count.compare_exchange_strong(before, value) ? value : before;
}

void clear_place(ProcessCounts& place) noexcept {
  place.held_bytes = place.claimed_bytes = place.own_driver_bytes = place.card_driver_bytes = 0;
  place.frees = place.frees_given_back = place.answered = place.has_joined = 0;
}

void forget_ended_processes(CardCounts& card) noexcept {
  detail::attempt([&] {
    const os::File file = open_counts();
    for (ProcessCounts& place : card.processes()) {
      if (place.has_joined == 0 || !os::try_lock_byte(file, byte_of(place))) continue;
      clear_place(place);
      os::unlock_byte(file, byte_of(place));
    }
  });
}

CardCounts* counts_of_card(const std::string& card) {
  const std::uint64_t key = std::hash<std::string>{}(card) | 1U;
  for (CardCounts& counts : all_card_counts()) {
    if (set_if_zero(counts.key, key) == key) return &counts;
  }
  detail::fail(ErrorCode::unsupported, "the run uses more than {} devices", most_cards);
}

ProcessCounts* take_place(CardCounts& card) {
  const os::File file = open_counts();
  for (std::uint64_t index = 0; index < card.all.size(); ++index) {
    ProcessCounts& place = card.all[index];
    if (!os::try_lock_byte(file, byte_of(place))) continue;
    os::keep_locks_for_life(file);
    clear_place(place);
    place.answered = card.requests.load();
    place.has_joined = 1;
    for (std::uint64_t seen = card.places; seen <= index;) card.places.compare_exchange_weak(seen, index + 1);
    return &place;
  }
  detail::fail(ErrorCode::unsupported, "more than {} processes use the device at once", card.all.size());
}

CardCounts* counts_for_one_process(const std::exception& reason, std::size_t limit_bytes) {
  tell_user(fmt::format("process {} cannot share --total-budget, and may take all of it: {}",
                        os::process_id(), reason.what()));
  auto* const counts = new CardCounts{};
  counts->limit_bytes = limit_bytes + 1;
  counts->places = counts->all.front().has_joined = 1;
  return counts;
}

/// `measured_bytes` has at most `held_bytes` and `charged_bytes` of the program's. If anything was charged
/// meanwhile, the driver's part is only known to be at least the rest.
void note_driver_bytes(SharedCount& count, std::size_t measured_bytes, std::size_t held_bytes,
                       std::size_t charged_bytes, std::size_t most_bytes) noexcept {
  const std::size_t bytes = std::min(excess(measured_bytes, held_bytes + charged_bytes), most_bytes);
  if (charged_bytes == 0 || bytes > count) count = bytes;
}

std::size_t sum_of(CardCounts& card, SharedCount ProcessCounts::* count) noexcept {
  std::size_t sum = 0;
  for (const ProcessCounts& place : card.processes()) sum += place.*count;
  return sum;
}

}  // namespace

TotalBudget::TotalBudget(const std::string& id, std::size_t limit_bytes) {
  try {
    card_ = counts_of_card(id);
    set_if_zero(card().limit_bytes, limit_bytes + 1);
  } catch (const std::exception& error) {
    card_ = counts_for_one_process(error, limit_bytes);
    is_alone_ = true;
  }
}

void TotalBudget::join() {
  if (own_ != nullptr) return;
  try {
    if (!is_alone_) own_ = take_place(card());
  } catch (const std::exception& error) {
    card_ = counts_for_one_process(error, limit_bytes());
    is_alone_ = true;
  }
  if (is_alone_) own_ = &card().all.front();
}

std::size_t TotalBudget::limit_bytes() const noexcept { return card().limit_bytes - 1; }

std::size_t TotalBudget::taken_bytes(bool with_claims) const noexcept {
  std::size_t bytes = 0;
  std::size_t card_driver_bytes = 0;
  for (const ProcessCounts& place : card().processes()) {
    // A claim becomes held before it is dropped, so in this order it is never missed.
    if (with_claims) bytes += place.claimed_bytes;
    bytes += place.held_bytes + place.own_driver_bytes;
    card_driver_bytes = std::max<std::size_t>(card_driver_bytes, place.card_driver_bytes);
  }
  return bytes + card_driver_bytes;
}

std::size_t TotalBudget::free_bytes() const noexcept {
  // A pager asks very often.
  constexpr std::chrono::milliseconds between_looks{20};
  const auto now = TotalClock::now();
  if (!is_alone_ && now >= next_look_.load()) {
    next_look_ = now + between_looks;
    forget_ended_processes(card());
  }
  return excess(limit_bytes(), taken_bytes(false));
}

bool TotalBudget::charge(std::size_t bytes) noexcept {
  ProcessCounts& own = *own_.load();
  const auto fits = [&] { return bytes <= excess(limit_bytes(), taken_bytes(false)); };
  if (!fits() && !is_alone_) forget_ended_processes(card());
  // A claim lasts a moment, unless its process has been stopped or killed.
  constexpr unsigned most_rounds = 500;
  for (unsigned round = 0; round < most_rounds && fits(); ++round) {
    own.claimed_bytes += bytes;
    const bool is_granted = bytes == 0 || taken_bytes(true) <= limit_bytes();
    if (is_granted) {
      own.ever_charged_bytes += bytes;
      own.held_bytes += bytes;
    }
    own.claimed_bytes -= bytes;
    if (is_granted) return true;
    std::this_thread::sleep_for(
        std::chrono::microseconds{round * (1 + (detail::address_of(&own) / sizeof own % 8))});
    if (!is_alone_) forget_ended_processes(card());
  }
  return false;
}

void TotalBudget::refund(std::size_t bytes) noexcept { own_.load()->held_bytes -= bytes; }

void TotalBudget::note_free_bytes_at_start(std::size_t bytes) noexcept {
  set_if_zero(card().free_bytes_at_start, bytes + 1);
}

std::optional<std::size_t> TotalBudget::sample_own_use(const Measure& used_bytes) {
  ProcessCounts& own = *own_.load();
  const std::size_t charged_bytes = own.ever_charged_bytes;
  const std::size_t held_bytes = own.held_bytes + own.claimed_bytes;
  const auto bytes = used_bytes();
  if (!bytes) return std::nullopt;
  note_driver_bytes(own.own_driver_bytes, *bytes, held_bytes, own.ever_charged_bytes - charged_bytes,
                    SIZE_MAX);
  own.card_driver_bytes = 0;
  return bytes;
}

void TotalBudget::sample_whole_card(const Measure& free_bytes) {
  constexpr std::size_t most_for_a_process = std::size_t{1} << 30U;
  // The process has had a figure of its own, and that stands until the next.
  if (own_.load()->own_driver_bytes != 0) return;
  const std::size_t charged_bytes = sum_of(card(), &ProcessCounts::ever_charged_bytes);
  const std::size_t known_bytes = sum_of(card(), &ProcessCounts::claimed_bytes) +
                                  sum_of(card(), &ProcessCounts::held_bytes) +
                                  sum_of(card(), &ProcessCounts::own_driver_bytes);
  const auto bytes = free_bytes();
  if (!bytes) return;
  note_free_bytes_at_start(*bytes + known_bytes);
  note_driver_bytes(own_.load()->card_driver_bytes, excess(card().free_bytes_at_start - 1, *bytes),
                    known_bytes, sum_of(card(), &ProcessCounts::ever_charged_bytes) - charged_bytes,
                    most_for_a_process * sum_of(card(), &ProcessCounts::has_joined));
}

void TotalBudget::forget_drivers_bytes() noexcept {
  own_.load()->own_driver_bytes = own_.load()->card_driver_bytes = 0;
}

void TotalBudget::ask_for_room(std::size_t bytes) {
  if (bytes <= free_bytes()) return;
  const std::uint64_t request = ++card().requests;
  const auto owes_answer = [&](const ProcessCounts& place) {
    // A process that has let a request pass may have been stopped.
    return &place != own_ && place.frees != place.frees_given_back && place.answered < request &&
           place.answered >= unanswered_;
  };
  const auto deadline = TotalClock::now() + std::chrono::seconds{1};
  while (bytes > free_bytes() && std::ranges::any_of(card().processes(), owes_answer)) {
    if (TotalClock::now() > deadline) unanswered_ = request;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

void TotalBudget::note_unused_pages() noexcept { ++own_.load()->frees; }

void TotalBudget::answer_requests(const std::function<bool()>& give_back) {
  ProcessCounts& own = *own_.load();
  const std::uint64_t request = card().requests;
  const std::uint64_t frees = own.frees;
  if (own.answered < request && frees != own.frees_given_back && give_back()) own.frees_given_back = frees;
  own.answered = request;
}

}  // namespace plimsoll::tracer
