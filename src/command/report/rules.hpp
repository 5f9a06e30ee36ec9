#pragma once

#include <cstddef>
#include <cstdint>

/// Every threshold of the findings and every limit of the analysis.
namespace plimsoll::detail::report::rules {

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t mib = 1024 * kib;
constexpr std::uint64_t gib = 1024 * mib;

/// A round is a new highest number of blocks from one stack, with work between it and the one before.
constexpr std::uint64_t leak_rounds = 16;
/// A number that wavers reaches new heights by chance, at intervals that differ by more than this factor.
constexpr std::uint64_t leak_most_unevenness = 8;
constexpr std::uint64_t leak_uneven_rounds = 32;
/// Fewer would look steady by chance, as the end of a cache's filling does.
constexpr std::uint64_t leak_rounds_after_setting_up = 64;
/// So many rounds are no network's layers and no last phase of a program.
constexpr std::uint64_t leak_many_rounds = 256;
/// Fewer rounds must span this share of the process's commands, waits or time.
constexpr double leak_least_share = 1.0 / 8;
/// How much slower than the early rounds the late ones may come.
constexpr double leak_most_slowing = 2;
/// What may follow a loop of real work, as a share of it, and the kernels in a round of such work.
constexpr double leak_epilogue_share = 1.0 / 4;
constexpr std::uint64_t leak_heavy_round_kernels = 4;
/// Without commands in the trace, only time shows that a program went on after it had stopped allocating.
constexpr std::uint64_t leak_exit_ns = 50'000'000;
/// The host memory that each leaked block or object may take with it.
constexpr std::uint64_t leak_overhead_bytes = 4 * kib;

/// A backlog takes this many released blocks and bytes, or objects, that unfinished commands still hold.
constexpr std::uint64_t backlog_blocks = 16;
constexpr std::uint64_t backlog_block_bytes = 4 * mib;
constexpr std::uint64_t backlog_objects = 512;
/// Memory that rises steadily is a backlog too, if the queue deepens by this many commands meanwhile.
constexpr std::uint64_t backlog_commands = 32;
constexpr std::uint64_t backlog_growth_bytes = 8 * mib;
/// A climb that takes less of the run than this is bounded by the program, and counts only if it is large.
constexpr double backlog_least_share = 0.3;
constexpr std::uint64_t backlog_large_bytes = 512 * mib;

/// A program that waits this often has no backlog, so steady growth is put down to the driver.
constexpr std::uint64_t growth_waits = 16;
constexpr std::uint64_t growth_device_bytes = 16 * mib;
constexpr std::uint64_t growth_host_bytes = 32 * mib;
constexpr double growth_host_share = 0.05;
/// A stretch is cut into so many steps, of which so many must rise by a quarter of their median or more.
constexpr std::size_t growth_steps = 8;
constexpr std::size_t growth_rising_steps = 6;
/// For a figure that other processes move too, which must rise by half of the median to twice it.
constexpr std::size_t growth_even_steps = 7;

constexpr std::uint64_t ping_pong_round_trips = 8;
constexpr std::uint64_t ping_pong_bytes = kib;

/// Small copies count only in a run with no kernel or large copy inside it, which could have been one copy.
constexpr std::uint64_t small_copy_bytes = 32 * kib;
constexpr std::uint64_t small_copy_run = 32;
constexpr std::uint64_t small_copies = 128;
/// The blocks inside a framework's pool cannot be seen, so neither can that a copy fills one for the first
/// time.
constexpr std::uint64_t small_copies_in_framework = 1024;

constexpr std::uint64_t churn_frees = 1000;
constexpr std::uint64_t churn_large_frees = 100;
constexpr std::uint64_t churn_large_bytes = 4 * gib;
/// Frees for each block that was live at one time.
constexpr std::uint64_t churn_turnover = 16;
constexpr double churn_frees_per_second = 10;

/// The least budget is found to within this share. The margin is added, up to so many times, until it runs.
constexpr double least_budget_tolerance = 0.005;
constexpr double least_budget_margin = 0.018;
constexpr int least_budget_trials = 8;
/// The budget of a run without --heap is raised by up to this share, so that it also holds with that option.
constexpr double least_budget_heap_share = 0.03;

constexpr std::size_t most_findings_of_a_kind = 20;
constexpr std::size_t most_stack_depth = 128;
/// Keeps every sum of live bytes and gauges within 63 bits.
constexpr std::uint64_t most_bytes = std::uint64_t{1} << 58U;
/// In each trace.
constexpr std::size_t most_processes = 2048;
constexpr std::size_t most_devices = 4096;
constexpr std::size_t most_live_blocks = 8'000'000;
constexpr std::size_t most_sites = 65536;
constexpr std::size_t most_frames = 1'000'000;
constexpr std::size_t most_text_bytes = 64 * mib;
constexpr std::size_t most_streams = 262'144;
constexpr std::size_t most_copy_pairs = 262'144;
constexpr std::size_t most_tried_steps = std::size_t{1} << 21U;
constexpr std::size_t most_tried_pages = 20'000'000;
/// On each device.
constexpr std::uint64_t most_tried_bytes = 1024 * gib;
/// In each process.
constexpr std::size_t most_facts = 256;
constexpr std::size_t most_gauged_devices = 64;
/// In a report.
constexpr std::size_t most_points = 100'000;
constexpr std::size_t most_nodes = 12'000;
constexpr std::size_t most_routes = 1024;

}  // namespace plimsoll::detail::report::rules
