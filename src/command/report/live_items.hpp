#pragma once

#include <vector>

#include "command/report/call_stacks.hpp"
#include "command/report/leaks.hpp"
#include "command/report/number_map.hpp"

namespace plimsoll::detail::report {

/// What blocks and objects need to know of their process.
struct Activity {
  Clock clock;
  /// Rises with each command and allocation.
  std::uint64_t serial = 1;
  std::uint32_t last_kernel_stack = 0;
  /// What is being freed goes with the process or its context, and not by the program's doing.
  bool is_tearing_down = false;
  std::uint64_t unknown_frees = 0;
  std::uint64_t doubled_addresses = 0;
};

/// An amount as it was at a moment that keeps moving, such as the peak. Moving the moment touches no amount:
/// each saves itself when it first changes afterwards.
class Snapshot {
 public:
  void before_change(std::uint64_t moment, Amount current) noexcept {
    if (moment != moment_) saved_ = current;
    moment_ = moment;
  }
  [[nodiscard]] Amount at(std::uint64_t moment, Amount current) const noexcept {
    return moment == moment_ ? saved_ : current;
  }

 private:
  std::uint64_t moment_ = 0;
  Amount saved_;
};

enum class Moment : std::uint8_t { peak, first_failure, last_failure };

/// All that came from one place.
struct Holder {
  SiteKey origin;
  /// An Event::Object, or zero for blocks.
  std::uint64_t object = 0;
  Callers callers{};

  /// In the device's own memory.
  Amount resident{};
  std::array<Snapshot, 3> resident_at{};
  /// Not yet given up by the program.
  Amount owned{};
  Amount most_owned{};
  Snapshot owned_at_last_work{};
  Amount torn_down{};
  GrowthHistory growth{};
  std::uint32_t loop_stack = 0;
  std::uint64_t first_bytes = 0;
  bool has_one_size = true;
  /// Given up, and still held by commands.
  std::uint64_t pending = 0;
  std::uint64_t most_pending = 0;
  /// Taken from a driver and returned to it.
  Amount returned{};
  std::uint64_t first_ns = 0;
  std::uint64_t last_return_ns = 0;
};

/// Released blocks or objects that commands still hold, and how they climbed.
struct Pending {
  Amount now;
  Amount peak;
  /// Heights a few per cent apart, each with the number of releases that it took to get there.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> climb;
  std::uint64_t releases = 0;

  /// The share of all releases over which it would have climbed to its peak, at its pace in the upper half.
  [[nodiscard]] double climbing_share() const;
};

/// The live blocks of a device or the live objects of a process, by the place that made them.
class LiveItems {
 public:
  struct Item {
    std::uint64_t bytes = 0;
    std::uint32_t holder = 0;
    Event::Source source = Event::Source::heap;
    std::uint8_t memory = 0;
    bool is_on_host : 1 = false;
    bool is_in_arena : 1 = false;
    bool is_released : 1 = false;
    bool was_written : 1 = false;
    bool was_read : 1 = false;

    [[nodiscard]] bool is_resident() const noexcept { return !is_on_host && !is_in_arena; }
  };

  LiveItems(Activity& activity, const CallStacks& stacks, Quotas& quotas)
      : activity_{activity}, stacks_{stacks}, quotas_{quotas}, holders_(2) {}

  /// `key` must be neither zero nor live. Returns the index of the item's holder.
  std::uint32_t add(std::uint64_t key, Item item, const SiteKey& origin, std::uint64_t object);
  void release(std::uint64_t key);
  std::optional<Item> remove(std::uint64_t key);
  [[nodiscard]] Item* find(std::uint64_t key) noexcept { return items_.find(key); }

  /// These start to fetch what a later `add` or `remove` will touch.
  void prefetch_item(std::uint64_t key) const noexcept { items_.prefetch(key); }
  void prefetch_holder(const SiteKey& origin) const noexcept;

  void mark(Moment moment) noexcept { ++moments_.at(static_cast<std::size_t>(moment)); }
  [[nodiscard]] Amount resident_at(const Holder& holder, Moment moment) const;

  /// The first is for all places past the limit. The second owns once more all blocks without a stack or a
  /// label.
  [[nodiscard]] const std::vector<Holder>& holders() const noexcept { return holders_; }
  static constexpr std::uint32_t other_holder = 0;
  static constexpr std::uint32_t nameless_holder = 1;
  [[nodiscard]] const Pending& pending() const noexcept { return pending_; }

 private:
  std::uint32_t holder_for(const SiteKey& origin, std::uint64_t object);
  void own(Holder& holder, std::uint64_t bytes);
  void disown(const Item& item);
  void prepare_to_change_resident(Holder& holder) const;

  Activity& activity_;
  const CallStacks& stacks_;
  Quotas& quotas_;
  std::vector<Holder> holders_;
  /// By a hash of the origin and the object, or the next free number after it.
  NumberMap<std::uint32_t> holder_indices_;
  NumberMap<Item> items_;
  std::array<std::uint64_t, 3> moments_{};
  Pending pending_;
};

/// The nodes of the largest holders come first, so the list can be cut anywhere.
Holders make_holder_tree(const LiveItems& blocks, const CallStacks& stacks, Moment moment,
                         std::uint64_t time_ns, std::size_t most_nodes);

}  // namespace plimsoll::detail::report
