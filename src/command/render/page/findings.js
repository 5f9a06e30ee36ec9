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
 * Templates can fill a screen. The start has the function and the end the line; the tooltip has the rest.
 * @param {string} site
 */
function siteView(site, classes = "") {
  const characters = [...site];
  if (characters.length <= 200) return element("code", classes, [site]);
  const brief = [...characters.slice(0, 130), "…", ...characters.slice(-60)].join("");
  return element("code", { class: classes, title: site }, [brief]);
}

/** @param {Frame} frame */
function placeOf(frame) {
  return frame.file ? `${frame.file}${frame.line ? `:${frame.line}` : ""}` : fileName(frame.module);
}

/** @param {Report} report @returns {[tone: string, sign: string, words: string]} */
function verdictOn(report) {
  const alarmCount = report.findings.filter((finding) => finding.alarm).length;
  if (hasSeenNothing(report)) return ["unknown", "?", "Nothing was seen"];
  if (alarmCount > 0) return ["alarm", "!", `${counted(alarmCount, "problem")} found`];
  if (report.traces.some((trace) => trace.signal || trace.exit_status))
    return ["unknown", "?", "No problem found, but the run failed"];
  if (report.traces.some((trace) => trace.cut_off))
    return ["unknown", "?", "No problem found, but the trace is cut off"];
  if (report.unseen.length > 0) return ["unknown", "?", "No problem found, but some work went unseen"];
  const commands = counted(report.submissions + report.copies, "command");
  return ["good", "✓", `No problem found in ${counted(report.allocations, "allocation")} and ${commands}`];
}

/**
 * The rarest first. Where they differ, each says whose it is.
 * @param {Trace[]} traces
 */
function endingsOf(traces) {
  const endings = [...new Set(traces.map((trace) => trace.ending))];
  if (endings.length < 2) return endings;
  return endings
    .map((ending) => traces.filter((trace) => trace.ending === ending))
    .sort((a, b) => a.length - b.length)
    .map((alike) => {
      const others = alike.length > 1 ? `, like ${counted(alike.length - 1, "other")},` : "";
      return `${fileName(alike[0].path)}${others} ${alike[0].ending}`;
    });
}

/** @param {Report} report */
function overview(report) {
  const [tone, sign, verdict] = verdictOn(report);
  const [first] = report.traces;
  const duration = largest(report.traces.map((trace) => trace.duration_ns));
  const facts = [
    report.traces.length === 1
      ? first.command && fileName(first.path)
      : counted(report.traces.length, "trace"),
    duration > 0 && `ran for ${formatDuration(duration)}`,
    ...endingsOf(report.traces).slice(0, 3),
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

/** @param {Finding} finding @param {boolean} namesProcess
 * @param {(finding: Finding) => (() => void) | null} reveal */
function findingCard(finding, namesProcess, reveal) {
  const whereIs = (/** @type {{process: string, device: string}} */ one) =>
    [namesProcess && one.process, one.device].filter(Boolean).join(", ");
  const place = whereIs(finding);
  const others = finding.others.map(
    (other) => whereIs(other) + (other.bytes > 0 ? ` (${formatSize(other.bytes)})` : ""),
  );
  if (finding.other_count > others.length)
    others.push(counted(finding.other_count - others.length, "more place"));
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
              finding.site && siteView(finding.site, "site"),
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
    process.notices.map((notice) =>
      report.processes.length > 1 ? `${process.name}: ${notice}` : capitalised(notice),
    ),
  );
  const unseen = report.unseen.filter((work) => !report.processes.some((one) => one.notices.includes(work)));
  const remarks = [...unseen.map((work) => `Unseen: ${work}`), ...report.warnings, ...notices];
  return element("section", { id: "findings", "aria-label": "Findings" }, [
    ...report.findings.map((finding) => findingCard(finding, report.processes.length > 1, reveal)),
    remarks.length > 0 &&
      element(
        "ul",
        { class: "card warnings", "aria-label": "Warnings" },
        remarks.map((remark) => element("li", {}, [remark])),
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
  const devices = report.processes.flatMap((process) => process.devices);
  const isPeakPaged = devices.some(
    (device) => device.paging && device.peak_live_bytes === report.peak_live_bytes,
  );
  const pagedBytes = total(
    devices.map(({ paging }) => (paging ? paging.evicted_bytes + paging.loaded_bytes : 0)),
  );
  const paged = pagedBytes > 0 ? `; paging moved another ${formatSize(pagedBytes)}` : "";
  return element("div", "figures", [
    figure(
      devices.length > 1 ? "Highest peak of a device" : "Peak device memory",
      formatSize(report.peak_live_bytes),
      counted(report.allocations, "allocation") + refused + (isPeakPaged ? "; partly paged out" : ""),
    ),
    figure(
      "Least budget, estimated",
      budget === 0 ? "–" : (report.least_budget_is_floor ? "≥ " : "") + formatSize(budget),
      budget === 0 ? "No device memory was taken" : element("code", {}, [`--budget ${budget / 2 ** 20}MiB`]),
    ),
    figure(
      "Most work in flight",
      formatCount(largest(report.processes.map((process) => process.peak_in_flight))),
      `${counted(report.submissions, "submission")}, ${counted(report.waits, "wait")}`,
    ),
    figure("Transferred", formatSize(report.copied_bytes), counted(report.copies, "copy", "copies") + paged),
  ]);
}
