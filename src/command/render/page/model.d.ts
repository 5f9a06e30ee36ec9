// The page's data: what `plimsoll report --json` prints, as far as the page reads it, and what page.cpp adds.

interface Fact { name: string; value: string }
interface Site { site: string; bytes: number; blocks: number }
interface Frame { function: string; file: string; line: number | null; module: string; own: boolean }
interface Amounts { before: number; after: number }

interface Finding {
  kind: string; alarm: boolean; bytes: number; count: number; site: string;
  evidence: string; remedy: string; process: string; device: string; stack: Frame[];
  /** The same finding in other processes or devices: how many, and the first few. */
  other_count: number; others: { process: string; device: string; bytes: number }[];
}

interface Totals {
  peak_live_bytes: number; events: number; allocations: number; frees: number; failures: number;
  copies: number; copied_bytes: number; submissions: number; waits: number; waited_ns: number;
}

interface Failure { requested_bytes: number; refused_by: string; site: string; time_ns: number; holders: Site[] }

/** Four numbers for each point: the time since the previous one, last, last - least, and most - last. */
type PackedSeries = number[];
/** Seven numbers for each node: parent, bytes, function, file, line, module, own. Texts are indices of `strings`. */
type PackedTree = number[];

interface Charts {
  live: PackedSeries; held: PackedSeries; driver: PackedSeries; overflowed: PackedSeries;
  host_resident: PackedSeries; in_flight: PackedSeries; unwaited: PackedSeries;
  /** Only a device that paged has these. The last three are sums so far, and `lost` is in nanoseconds. */
  paged_out?: PackedSeries; evicted?: PackedSeries; loaded?: PackedSeries; lost?: PackedSeries;
  peak: PackedTree; first_failure: PackedTree | null; last_failure: PackedTree | null; strings: string[];
}

interface Paging {
  gates: number; evicted_bytes: number; loaded_bytes: number; peak_on_host_bytes: number;
  lost_ns: number; link_limit_ns: number; best_bytes_per_second: number | null;
}

interface Device {
  name: string; product: string; total_bytes: number | null; budget_bytes: number | null;
  least_budget_bytes: number; least_budget_is_floor: boolean;
  peak_live_bytes: number; peak_held_bytes: number; peak_driver_bytes: number | null; peak_pinned_bytes: number;
  peak_overflow_bytes: number; overflows: number; overflowed_bytes: number; overflowed_ns: number;
  spills: number; spilled_bytes: number; live_at_end_bytes: number; live_at_end_blocks: number;
  paging: Paging | null; peak_time_ns: number; holders: Site[];
  parts: { kind: string; description: string; bytes: number }[];
  parts_total_bytes: number; parts_total_from_driver: boolean;
  first_failure: Failure | null; last_failure: Failure | null;
  /** Absent if the page had no room for them. */
  charts?: Charts;
}

interface Process extends Totals {
  name: string; host: string; command: string; start_ns: number; end_ns: number;
  ended_in_order: boolean; peak_host_resident_bytes: number | null; peak_in_flight: number; held_back_ns: number;
  devices: Device[]; notices: string[];
}

/** It also has Amounts under each key of `labels`. */
interface Comparison {
  baseline: string[];
  labels: Record<string, string>;
  findings: { status: string; kind: string; alarm: boolean; site: string; bytes: Amounts; count: Amounts }[];
  transfers: { from: string; to: string; bytes: Amounts; copies: Amounts }[];
  grown_sites: { site: string; bytes: Amounts }[];
}

interface Trace {
  path: string; command: string; duration_ns: number; ending: string;
  exit_status: number | null; signal: number | null; cut_off: boolean;
}

interface Report extends Totals {
  findings: Finding[]; least_budget_bytes: number; least_budget_is_floor: boolean;
  transfers: { from: string; to: string; bytes: number; copies: number; small_copies: number }[];
  balance: { imbalance: number; mean_peak_live_bytes: number;
    members: { name: string; peak_live_bytes: number }[] } | null;
  traces: Trace[]; environment: Fact[]; program: string;
  processes: Process[]; unseen: string[]; warnings: string[];
  comparison?: Comparison; version: string; bug_report: string;
}
