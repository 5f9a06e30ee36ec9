// The top of the page: the run, the verdict, the findings and the main figures.

/** @type {Record<string, [title: string, meaning: string]>} */
const findingKinds = {
  out_of_memory: ["Out of memory", "A request was refused"],
  leak: ["Leak", "Taken again and again, and never given back"],
  backlog: ["Backlog", "Memory grows with queued work"],
  driver_growth: ["Driver growth", "No allocation of the program explains it"],
  overflow: ["Overflow", "Device memory was placed on the host"],
  ping_pong: ["Ping-pong", "The same data goes back and forth"],
  small_copies: ["Small copies", "Many copies where a few would do"],
  churn: ["Churn", "Memory is taken and freed in a loop"],
  nothing_seen: ["Nothing seen", "No use of a device was recorded"],
  vendor_memory: ["Vendor memory", "Held by a vendor's library"],
};

/** @param {string} kind */
function titleOf(kind) {
  return findingKinds[kind]?.[0] ?? kind;
}

/** @param {Report} report */
function hasSeenNothing(report) {
  return report.allocations === 0 && report.findings.some((finding) => finding.kind === "nothing_seen");
}

/**
 * Ranks mostly have the same faults. A group has one kind and site, in different processes or devices.
 * @param {Finding[]} findings
 */
function groupsOf(findings) {
  /** @type {Finding[][]} */
  const groups = [];
  for (const finding of findings) {
    const isElsewhereAlike = (/** @type {Finding} */ other) =>
      other.kind === finding.kind &&
      other.alarm === finding.alarm &&
      other.site === finding.site &&
      (other.process !== finding.process || other.device !== finding.device);
    const group = groups.find((members) => members.every(isElsewhereAlike));
    if (group) group.push(finding);
    else groups.push([finding]);
  }
  return groups;
}

/** @param {Frame} frame */
function placeOf(frame) {
  return frame.file ? `${frame.file}${frame.line ? `:${frame.line}` : ""}` : fileName(frame.module);
}

/** @param {Report} report */
function overview(report) {
  const alarmCount = groupsOf(report.findings).filter(([finding]) => finding.alarm).length;
  const [tone, sign, verdict] = hasSeenNothing(report)
    ? ["unknown", "?", "Nothing was seen"]
    : alarmCount > 0
      ? ["alarm", "!", `${counted(alarmCount, "problem")} found`]
      : ["good", "✓", "No problem found"];
  const [first] = report.traces;
  const duration = largest(report.traces.map((trace) => trace.duration_ns));
  const endings = new Set(report.traces.map((trace) => trace.ending));
  const facts = [
    report.traces.length === 1
      ? first.command && fileName(first.path)
      : counted(report.traces.length, "trace"),
    duration > 0 && `ran for ${formatDuration(duration)}`,
    ...[...endings].slice(0, 3),
    report.processes.length > 1 && counted(report.processes.length, "process", "processes"),
    counted(report.events, "event"),
  ];
  return element("div", "overview", [
    element("h1", tone, [element("span", { class: "sign", "aria-hidden": "true" }, [sign]), verdict]),
    element("div", "run", [
      first && element("code", { class: "command", title: first.command }, [first.command || first.path]),
      element("p", "muted", [facts.filter(Boolean).join(" · ")]),
    ]),
  ]);
}

/** @param {Frame[]} stack */
function stackView(stack) {
  return element("details", "stack", [
    element("summary", {}, [`Call stack, ${counted(stack.length, "frame")}`]),
    element(
      "ol",
      {},
      stack.map((frame) =>
        element("li", frame.own ? "users" : "", [
          element("code", {}, [frame.function]),
          element("code", "muted", [placeOf(frame)]),
        ]),
      ),
    ),
  ]);
}

/** @param {Finding[]} alike @param {boolean} namesProcess
 * @param {(finding: Finding) => (() => void) | null} reveal */
function findingCard(alike, namesProcess, reveal) {
  const [finding] = alike;
  const whereIs = (/** @type {Finding} */ one) =>
    [namesProcess && one.process, one.device].filter(Boolean).join(", ");
  const place = whereIs(finding);
  const others = alike.slice(1, 17).map((other) => `${whereIs(other)} (${formatSize(other.bytes)})`);
  if (alike.length > 17) others.push(`${formatCount(alike.length - 17)} more`);
  const show = reveal(finding);
  return element(
    "article",
    { class: `card finding ${finding.alarm ? "alarm" : "note"}`, "data-kind": finding.kind },
    [
      element("header", {}, [
        element("h3", {}, [titleOf(finding.kind)]),
        !finding.alarm && element("span", "badge", ["Note"]),
        element("span", "muted", [findingKinds[finding.kind]?.[1]]),
        finding.bytes > 0 && element("strong", "amount", [formatSize(finding.bytes)]),
      ]),
      definitions([
        [
          "Where",
          (finding.site || place) &&
            element("span", "where", [
              finding.site && element("code", "site", [finding.site]),
              place && element("span", "muted", [place]),
              show && button(["Show over time"], show, "link"),
            ]),
        ],
        ["Evidence", finding.evidence],
        ["Remedy", finding.remedy && element("span", "remedy", [finding.remedy])],
        ["Also in", others.join("; ")],
      ]),
      finding.stack.length > 0 && stackView(finding.stack),
    ],
  );
}

/** @param {Report} report @param {(finding: Finding) => (() => void) | null} reveal */
function findingsSection(report, reveal) {
  const notices = report.processes.flatMap((process) =>
    process.notices.map((notice) => (report.processes.length > 1 ? `${process.name}: ${notice}` : notice)),
  );
  const remarks = [...report.warnings, ...notices];
  return element("section", { id: "findings", "aria-label": "Findings" }, [
    ...groupsOf(report.findings).map((group) => findingCard(group, report.processes.length > 1, reveal)),
    remarks.length > 0 &&
      element(
        "ul",
        { class: "card warnings", "aria-label": "Warnings" },
        remarks.map((remark) => element("li", {}, [capitalised(remark)])),
      ),
  ]);
}

/** @param {Report} report */
function figures(report) {
  /** @param {string} title @param {string} value @param {Child} remark */
  const figure = (title, value, remark) =>
    element("div", "card figure", [
      element("h3", {}, [title]),
      element("strong", {}, [value]),
      element("p", "muted", [remark]),
    ]);
  const budget = report.least_budget_bytes;
  const refused = report.failures > 0 ? `, ${formatCount(report.failures)} refused` : "";
  return element("div", "figures", [
    figure(
      "Peak device memory",
      formatSize(report.peak_live_bytes),
      counted(report.allocations, "allocation") + refused,
    ),
    figure(
      "Least budget that runs",
      budget === 0 ? "–" : (report.least_budget_is_floor ? "≥ " : "") + formatSize(budget),
      budget === 0 ? "No device memory was taken" : element("code", {}, [`--budget ${budget / 2 ** 20}MiB`]),
    ),
    figure(
      "Most work in flight",
      formatCount(largest(report.processes.map((process) => process.peak_in_flight))),
      `${counted(report.submissions, "submission")}, ${counted(report.waits, "wait")}`,
    ),
    figure("Transferred", formatSize(report.copied_bytes), counted(report.copies, "copy", "copies")),
  ]);
}
