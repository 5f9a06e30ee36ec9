#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "support/base/range.hpp"

namespace plimsoll::detail {

class BufferCore;
struct Replica;

/// This is what counts in the choice of a replica to spill.
struct EvictionState {
  std::size_t bytes = 0;
  int priority = 0;
  /// This and the next are in the time of UseHistory.
  std::uint64_t now = 0;
  std::uint64_t time_to_next_use = 0;
  bool is_clean = false;
  /// To take its memory would make the request wait for another stream.
  bool is_busy_elsewhere = false;
  /// The replica lies in this plain allocation. It is empty on mapped pages, and after a first spill.
  Range first_chunk{};
};

/// Keeps the idle replicas of one budget in the order in which they should be spilled.
///
/// To look at all of them for each spill would take long. So a buffer says when it has changed, and only
/// those are ranked again, together with a few others, as ranks also drift with time.
///
/// It is thread-safe. Its lock comes after a buffer's, and a caller that names a replica holds that buffer's.
class SpillQueue {
 public:
  struct Candidate {
    /// It is never null, and keeps the replica alive.
    std::shared_ptr<BufferCore> buffer;
    Replica* replica = nullptr;
  };
  struct Totals {
    std::size_t bytes = 0;
    /// The pages that the replicas touch have no more than this.
    std::size_t page_bytes = 0;
    /// Without page mapping, the replicas keep so much more in their allocations from going back.
    std::size_t wasted_bytes = 0;
  };

  /// The replica keeps its rank, and is among the `outdated` until it is ranked again or removed.
  void note_change(std::weak_ptr<BufferCore> buffer, Replica& replica);
  void rank(std::weak_ptr<BufferCore> buffer, Replica& replica, const EvictionState& state);
  void remove(const Replica& replica) noexcept;

  /// Returns those to rank again before a choice. While there are few, these are all.
  [[nodiscard]] std::vector<Candidate> outdated();
  /// Returns up to `count`, in order. With `wasteful_first`, those that waste most come before the others.
  [[nodiscard]] std::vector<Candidate> first(std::size_t count, bool wasteful_first);
  [[nodiscard]] Totals totals();

 private:
  /// The highest is spilled first. Its last part is the entry's number.
  using Rank = std::tuple<std::int64_t, bool, std::uint64_t, std::uint64_t>;
  struct Entry {
    std::weak_ptr<BufferCore> buffer;
    Replica* replica = nullptr;
    std::uint64_t number = 0;
    bool is_changed = true;
    /// It has a state exactly while it is in the ranking.
    std::optional<EvictionState> state{};

    [[nodiscard]] Rank rank() const noexcept;
  };
  using Entries = std::list<Entry>;
  using Ranking = std::map<Rank, const Entry*, std::greater<>>;
  struct Allocation {
    std::size_t used_bytes = 0;
    std::size_t wasted_bytes = 0;
    Ranking ranking;
  };

  Entries::iterator find_or_add(std::weak_ptr<BufferCore> buffer, Replica& replica);
  [[nodiscard]] Entries& list_of(const Entry& entry) noexcept {
    return entry.is_changed ? changed_ : unchanged_;
  }
  /// Moves the entry to the end of one of the two lists.
  void set_changed(Entries::iterator entry, bool is_changed) noexcept;
  void unrank(Entries::iterator entry) noexcept;
  void update_waste(Range chunk) noexcept;
  static void append(const Entry& entry, std::vector<Candidate>& candidates);

  std::mutex mutex_;
  Entries changed_;
  /// The one that was ranked longest ago comes first.
  Entries unchanged_;
  std::unordered_map<const Replica*, Entries::iterator> by_replica_;
  Ranking ranking_;
  std::map<Address, Allocation> allocations_;
  /// Each allocation's waste and address.
  std::set<std::pair<std::size_t, Address>, std::greater<>> by_waste_;
  Totals totals_;
  std::uint64_t last_number_ = 0;
};

}  // namespace plimsoll::detail
