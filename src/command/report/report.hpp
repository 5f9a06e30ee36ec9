#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/base/progress.hpp"

/// What traces say, as plain data. Every text may be the user's own and hold any bytes. Sums saturate. Times
/// are nanoseconds since the start of the process's own trace. docs/findings.md has the rules and the limits.
namespace plimsoll::detail::report {

struct Frame {
  /// Never empty: without a symbol, the module's file name and the offset. It may also be a block's label.
  std::string function;
  std::string file{};
  std::uint64_t line = 0;
  /// A path. Empty for Python and for a label.
  std::string module{};
  /// Not a runtime's, a framework's or a vendor library's.
  bool is_users = false;

  friend bool operator==(const Frame&, const Frame&) = default;
};

struct Finding {
  enum class Kind : std::uint8_t {
    out_of_memory,
    leak,
    backlog,
    driver_growth,
    overflow,
    ping_pong,
    small_copies,
    churn,
    nothing_seen,
    vendor_memory,
  };
  /// In the order of Kind.
  static constexpr std::array<std::string_view, 10> names{
      "out_of_memory", "leak",         "backlog", "driver_growth", "overflow",
      "ping_pong",     "small_copies", "churn",   "nothing_seen",  "vendor_memory"};

  Kind kind = Kind::leak;
  /// Otherwise it is only information.
  bool is_alarm = true;
  std::uint64_t bytes = 0;
  /// Of blocks, objects, commands or copies.
  std::uint64_t count = 0;
  /// One line, such as "solve (main.cpp:12)". Empty if there is none.
  std::string site{};
  /// The innermost first.
  std::vector<Frame> stack{};
  /// Whole sentences.
  std::string evidence{};
  std::string remedy{};
  /// An index of Report::processes.
  std::optional<std::size_t> process{};
  /// A Device::name, or empty.
  std::string device{};
};

constexpr std::string_view name_of(Finding::Kind kind) {
  return Finding::names.at(static_cast<std::size_t>(kind));
}

struct Totals {
  /// Records of every kind.
  std::uint64_t events = 0;
  std::uint64_t allocations = 0;
  std::uint64_t frees = 0;
  std::uint64_t failures = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t copies = 0;
  std::uint64_t copied_bytes = 0;
  /// Commands other than copies.
  std::uint64_t submissions = 0;
  std::uint64_t waits = 0;
  std::uint64_t waited_ns = 0;
  /// The largest of any one device in any one process.
  std::uint64_t peak_live_bytes = 0;
};

/// A quantity over time, in at most `most_points` stretches. Traces with many processes get fewer.
struct Series {
  static constexpr std::size_t most_points = 4096;

  /// Stands for the time from `time_ns` to the next point's, in which the quantity went from the previous
  /// point's `last` through `least` and `most` to `last`.
  struct Point {
    std::uint64_t time_ns = 0;
    std::uint64_t least = 0;
    std::uint64_t most = 0;
    std::uint64_t last = 0;
  };
  /// Empty if it was never measured. Times rise.
  std::vector<Point> points;
};

/// Who held a device's memory at one moment.
struct Holders {
  static constexpr std::size_t most_nodes = 2000;
  static constexpr std::size_t listed_sites = 10;

  struct Node {
    /// An index of `nodes`, less than the node's own.
    std::size_t parent = 0;
    Frame frame;
    /// Both include the node's children, and those that were too small to keep.
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
  };
  struct Site {
    std::string site;
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
  };

  std::uint64_t time_ns = 0;
  /// Outer frames are parents. The first is the root, "all", with every byte; none if nothing was held.
  std::vector<Node> nodes{};
  /// In falling order. There may be as many as there are nodes.
  std::vector<Site> sites{};

  [[nodiscard]] std::span<const Site> listed() const noexcept {
    return std::span{sites}.first(std::min(sites.size(), listed_sites));
  }
};

/// An arena is a reservation, or memory that the program has lent.
enum class Refuser : std::uint8_t { budget, driver, arena };

constexpr std::string_view name_of(Refuser refuser) {
  return std::array<std::string_view, 3>{"budget", "driver", "arena"}.at(static_cast<std::size_t>(refuser));
}

struct Failure {
  std::uint64_t requested_bytes = 0;
  Refuser refuser = Refuser::budget;
  std::string site{};
  Holders holders{};
};

/// Where a device's memory was at the peak.
struct Parts {
  struct Part {
    /// One of: live, workspace, vendor_libraries, cached, context_and_driver, other_processes, remainder.
    std::string key;
    /// For people.
    std::string label;
    /// Only the remainder can be negative, when a driver has not yet backed all that it granted.
    std::int64_t bytes = 0;
  };
  /// Those of zero bytes are left out. They add up to `total_bytes`.
  std::vector<Part> parts;
  std::uint64_t total_bytes = 0;
  /// Otherwise the driver gave no figure, and the total is only what the trace accounts for.
  bool is_drivers_figure = false;
};

struct Route {
  /// A device's name, "host", "another device" or "unknown".
  std::string from;
  std::string to;
  std::uint64_t copies = 0;
  std::uint64_t bytes = 0;
  /// How many of the copies were small.
  std::uint64_t small_copies = 0;
};

struct Fact {
  std::string name;
  std::string value;

  friend bool operator==(const Fact&, const Fact&) = default;
};

/// Empty if there is none of that name.
inline std::string_view value_of_fact(const std::vector<Fact>& facts, std::string_view name) {
  const auto fact = std::ranges::find(facts, name, &Fact::name);
  return fact != facts.end() ? fact->value : std::string_view{};
}

/// What a device's pager did. A gate is one time for which it kept the device idle to move pages.
struct Paging {
  std::uint64_t gates = 0;
  std::uint64_t evicted_bytes = 0;
  std::uint64_t loaded_bytes = 0;
  std::uint64_t peak_on_host_bytes = 0;
  /// The time in all gates, and the part of it in which copies ran.
  std::uint64_t lost_ns = 0;
  std::uint64_t copying_ns = 0;
  /// The best rate of any gate in one direction, and the time that all gates' copies would take at it. Both
  /// are zero if nothing was copied.
  std::uint64_t best_bytes_per_second = 0;
  std::uint64_t link_limit_ns = 0;

  Series on_host{};
  /// These are the sums so far, of bytes and of nanoseconds.
  Series evicted{};
  Series loaded{};
  Series lost{};
};

/// One device, as one process used it.
struct Device {
  /// The host's own memory, such as PETSc's, which `--budget` does not limit.
  [[nodiscard]] bool is_system() const noexcept { return name == "system"; }

  std::string name;
  std::string product{};
  std::uint64_t total_bytes = 0;
  /// The lowest that was recorded.
  std::optional<std::uint64_t> budget_bytes{};

  /// It leaves out pinned and overflowed blocks. It includes what is paged out, so it can exceed the budget.
  std::uint64_t peak_live_bytes = 0;
  /// Live and not paged out, and cached by Plimsoll's heap or the driver's pools.
  std::uint64_t peak_held_bytes = 0;
  /// The driver's figure for this process or, failing that, for the whole device.
  std::optional<std::uint64_t> peak_driver_bytes{};
  std::uint64_t peak_pinned_bytes = 0;
  std::uint64_t peak_overflowed_bytes = 0;
  /// All that ever overflowed, and the time for which any of it was live.
  std::uint64_t overflowed_blocks = 0;
  std::uint64_t overflowed_bytes = 0;
  std::uint64_t overflowed_ns = 0;
  /// What the device was given to do in that time.
  std::uint64_t commands_in_overflow = 0;
  std::uint64_t copied_in_overflow_bytes = 0;
  /// Of buffers that left under pressure.
  std::uint64_t spills = 0;
  std::uint64_t spilled_bytes = 0;
  std::optional<Paging> paging{};
  std::uint64_t live_at_end_bytes = 0;
  std::uint64_t live_at_end_blocks = 0;

  /// For `--budget`, in whole MiB: all that was asked for fits in it, with no overflow or paging.
  std::uint64_t least_budget_bytes = 0;
  /// It is higher if the run had no `--heap`, and would need more with it.
  std::uint64_t least_budget_with_heap_bytes = 0;
  /// A request was refused, so the program may have gone on to ask for more than the trace shows.
  bool is_least_budget_a_floor = false;

  Parts parts{};
  Holders at_peak{};
  std::optional<Failure> first_failure{};
  /// Only if there was more than one.
  std::optional<Failure> last_failure{};

  /// In bytes. `held` is empty where nothing caches or pages.
  Series live{};
  Series held{};
  Series driver{};
  Series overflowed{};
  /// In commands: those not known to have finished, and those that the program has not waited for.
  Series in_flight{};
  Series unwaited{};

  [[nodiscard]] const std::optional<Failure>& latest_failure() const noexcept {
    return last_failure ? last_failure : first_failure;
  }
};

struct Process {
  /// An index of Report::traces.
  std::size_t trace = 0;
  /// The Event::process of its events there.
  std::uint64_t number = 0;
  /// Unique in the report, such as "rank 2" or "python (pid 4711)".
  std::string name;
  std::uint64_t id = 0;
  std::string command{};
  std::optional<std::uint64_t> rank{};
  std::string host{};
  std::uint64_t start_ns = 0;
  std::uint64_t end_ns = 0;
  bool has_ended_in_order = false;

  Totals totals{};
  std::uint64_t peak_host_resident_bytes = 0;
  std::uint64_t peak_in_flight = 0;
  /// For how long `--max-in-flight` held submissions back.
  std::uint64_t held_back_ns = 0;
  Series host_resident{};
  std::vector<Device> devices{};
  /// Each once. Those named "library" are paths.
  std::vector<Fact> facts{};
  /// What the tracer had to tell the user, as sentences.
  std::vector<std::string> notices{};
  /// Those of them that say what the tracer could not see.
  std::vector<std::string> unseen{};
  /// The one that says what `--budget` does not cover. The process has printed it.
  std::string outside_budget{};
  /// Those that say why pages could not move, or why a framework's tensors were not paged one by one.
  std::vector<std::string> paging_obstacles{};
};

struct Trace {
  std::string path;
  /// Of a run: its command line, and the facts of `plimsoll run` itself, such as "budget".
  std::string command{};
  std::vector<Fact> facts{};
  std::uint64_t duration_ns = 0;
  /// At most one of these is set.
  std::optional<std::uint64_t> exit_status{};
  std::optional<std::uint64_t> signal{};
  bool is_cut_off = false;
  /// Such as "exited with status 0" or "was killed by signal 9 (SIGKILL)".
  std::string ending{};
};

/// How evenly ranks, or else processes, used device memory.
struct Balance {
  struct Member {
    std::string name;
    std::optional<std::uint64_t> rank{};
    std::uint64_t peak_live_bytes = 0;
  };
  /// By rank, or in the order of the processes.
  std::vector<Member> members;
  std::uint64_t mean_bytes = 0;
  /// The highest peak over the mean: 1 when all are alike.
  double imbalance = 1;
  /// An index of `members`.
  std::size_t largest = 0;
};

struct Report {
  /// Alarms first, then by kind, and the largest first.
  std::vector<Finding> findings;
  Totals totals;
  /// The highest of all devices, as `--budget` holds for each device in each process.
  std::uint64_t least_budget_bytes = 0;
  std::uint64_t least_budget_with_heap_bytes = 0;
  bool is_least_budget_a_floor = false;
  std::vector<Trace> traces;
  /// Those that recorded anything; `plimsoll run` itself is not among them.
  std::vector<Process> processes;
  /// Of all processes, the most bytes first.
  std::vector<Route> routes;
  /// With two or more ranks, or processes that allocated.
  std::optional<Balance> balance;
  /// Work that the traces lack, as sentences. Each is there once.
  std::vector<std::string> unseen;
  /// About the traces and the analysis, such as a file that is cut off or a limit that was reached.
  std::vector<std::string> warnings;
};

/// Reads each trace once: a run's, one written through PLIMSOLL_TRACE, or a CSV log. Throws Error on a file
/// that cannot be read, is damaged or is named twice.
Report make_report(const std::vector<std::string>& paths, const Progress& progress = {});

/// Ranks mostly have the same faults. A group has one kind and site, in different processes or devices.
using FindingGroup = std::vector<const Finding*>;

/// In the order of their first members.
std::vector<FindingGroup> groups_of(const std::vector<Finding>& findings);

}  // namespace plimsoll::detail::report
