#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace plimsoll::tracer {

struct CardCounts;
struct ProcessCounts;

/// This process's view of one card's --total-budget, which all processes of the run count in one mapped file.
///
/// A process writes only its own counts, and takes no lock that another would wait for. So one that is killed
/// or stopped at any moment leaves the sum right. It is thread-safe.
class TotalBudget {
 public:
  /// Asks the driver for a figure in bytes.
  using Measure = std::function<std::optional<std::size_t>()>;

  /// The first process to name a card fixes its limit. If the file cannot be used, the user is told, and this
  /// process is counted alone.
  TotalBudget(const std::string& id, std::size_t limit_bytes);

  [[nodiscard]] std::size_t limit_bytes() const noexcept;
  [[nodiscard]] std::size_t free_bytes() const noexcept;

  /// Gives this process counts of its own, which all that follows needs. The caller serialises it.
  void join();
  [[nodiscard]] bool charge(std::size_t bytes) noexcept;
  void refund(std::size_t bytes) noexcept;

  // These count what the driver takes for itself, such as contexts.
  /// Only the first figure of the run is kept. It may come before `join`.
  void note_free_bytes_at_start(std::size_t bytes) noexcept;
  /// Returns what was measured: all that this process has of the card.
  std::optional<std::size_t> sample_own_use(const Measure& used_bytes);
  /// This is for where there is no such figure. Other programs' growth looks the same, so little of it
  /// counts.
  void sample_whole_card(const Measure& free_bytes);
  /// This process has no context on the card any more.
  void forget_drivers_bytes() noexcept;

  /// Asks the other processes to give back their unused pages. It waits until `bytes` are free, or all have
  /// answered, but at most for a second.
  void ask_for_room(std::size_t bytes);
  /// This process may now have such pages. It must call `answer_requests` regularly.
  void note_unused_pages() noexcept;
  /// Calls `give_back` if another process has asked. That returns false if more pages will become unused.
  void answer_requests(const std::function<bool()>& give_back);

 private:
  [[nodiscard]] CardCounts& card() const noexcept { return *card_; }
  [[nodiscard]] std::size_t taken_bytes(bool with_claims) const noexcept;

  std::atomic<CardCounts*> card_;
  std::atomic<ProcessCounts*> own_{nullptr};
  std::atomic<bool> is_alone_{false};
  /// The wait for this request ran out.
  std::atomic<std::uint64_t> unanswered_{0};
  mutable std::atomic<std::chrono::steady_clock::time_point> next_look_{};
};

}  // namespace plimsoll::tracer
