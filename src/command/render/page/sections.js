// The sections about the whole run: transfers, processes and the environment.

/** @param {{from: string, to: string}} route */
function routeName(route) {
  return `${route.from} → ${route.to}`;
}

/** @param {Report} report */
function transfersSection(report) {
  const most = largest(report.transfers.map((route) => route.bytes));
  return section("transfers", "Transfers by route", [
    report.transfers.length === 0
      ? emptyState("No copy was recorded.")
      : element("div", "card", [
          table(report.transfers, [
            ["Route", "wide", routeName],
            ["Copies", "number", (route) => formatCount(route.copies)],
            ["Small", "number", (route) => formatCount(route.small_copies)],
            [
              "Mean size",
              "number optional",
              (route) => formatSize(Math.round(route.bytes / Math.max(1, route.copies))),
            ],
            ["Moved", "number", (route) => formatSize(route.bytes)],
            ["", "share", (route) => meter(route.bytes / most)],
          ]),
        ]),
  ]);
}

/** @param {NonNullable<Report["balance"]>} balance */
function balanceCard({ imbalance, mean_peak_live_bytes: mean, members }) {
  const most = largest(members.map((member) => member.peak_live_bytes));
  return element("div", "card", [
    element("h3", {}, [
      `Imbalance ${imbalance.toFixed(2)}: the highest peak is ${formatSize(most)}, and the mean ${formatSize(mean)}`,
    ]),
    table(
      members,
      [
        ["Rank or process", "name", (member) => member.name],
        ["Peak", "number", (member) => formatSize(member.peak_live_bytes)],
        [
          "",
          "wide",
          ({ peak_live_bytes: bytes }) => meter(bytes / most, bytes === most && most > mean ? "worse" : ""),
        ],
      ],
      16,
    ),
  ]);
}

/** @param {Report} report @param {MemoryView} memory */
function processesSection(report, memory) {
  const nameOf = (/** @type {Process} */ process) => {
    const show = memory.revealer({ process: process.name, device: "" });
    return show ? button([process.name], show, "link") : process.name;
  };
  const busyFirst = [...report.processes].sort(
    (a, b) => Math.sign(b.devices.length) - Math.sign(a.devices.length),
  );
  return section("processes", "Processes and ranks", [
    element("div", "stacked", [
      report.balance && balanceCard(report.balance),
      element("div", "card", [
        table(
          busyFirst,
          [
            ["Process", "name", nameOf],
            [
              "Command",
              "wide optional",
              (process) => element("code", { class: "command", title: process.command }, [process.command]),
            ],
            ["Host", "name optional", (process) => process.host],
            [
              "Ran for",
              "number",
              (process) => formatDuration(Math.max(0, process.end_ns - process.start_ns)),
            ],
            ["Waited", "number optional", (process) => formatDuration(process.waited_ns)],
            ["Device peak", "number", (process) => formatSize(process.peak_live_bytes)],
            [
              "Host peak",
              "number",
              ({ peak_host_resident_bytes: bytes }) => (bytes === null ? "–" : formatSize(bytes)),
            ],
          ],
          16,
        ),
      ]),
    ]),
  ]);
}

/** @param {Report} report */
function environmentSection(report) {
  /** @type {Map<string, Set<string>>} */
  const values = new Map();
  for (const { name, value } of report.environment) {
    values.set(name, (values.get(name) ?? new Set()).add(value));
  }
  const text = element("pre", {}, [report.bug_report]);
  return section(
    "environment",
    "Devices, drivers and libraries",
    [
      element("div", "card", [
        values.size === 0 && element("p", "muted", ["This trace names no device or version."]),
        definitions(
          [...values].map(([name, all]) => [
            name.includes(":") ? name : capitalised(name),
            element(
              "div",
              {},
              [...all].map((value) => element("div", {}, [value])),
            ),
          ]),
        ),
        element("details", {}, [
          element("summary", {}, ["The bug report: findings and versions, without the program's arguments"]),
          text,
        ]),
      ]),
    ],
    [copyButton("Copy a bug report", text)],
  );
}
