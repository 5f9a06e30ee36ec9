// The sections about one device in one process: over time, who held it, and its parts.

/** @param {Process} process @param {Device} device @param {Charts} charts */
function makeTimeline(process, device, charts) {
  const live = new Series("Live", "live", charts.live, { isFilled: true });
  const driver = new Series("Driver's figure", "driver", charts.driver, { dashes: [7, 3] });
  const memory = [
    live,
    new Series(device.paging ? "On the device" : "With caches", "held", charts.held),
    new Series("Paged out", "paged", charts.paged_out ?? [], { isFilled: true }),
    new Series("Overflowed", "overflowed", charts.overflowed, { dashes: [2, 2] }),
    driver,
  ];
  const moved = [
    new Series("Went out", "evicted", charts.evicted ?? []),
    new Series("Came back", "loaded", charts.loaded ?? [], { dashes: [7, 3] }),
  ];
  const lost = [new Series("Time lost", "lost", charts.lost ?? [], { isFilled: true })];
  const host = [new Series("Host resident", "host", charts.host_resident, { isFilled: true })];
  const work = [
    new Series("In flight", "flight", charts.in_flight, { isFilled: true }),
    new Series("Not waited for", "unwaited", charts.unwaited, { dashes: [2, 2] }),
  ];
  const limit =
    device.budget_bytes === null
      ? { name: "Device", value: device.total_bytes || Infinity }
      : { name: "Budget", value: device.budget_bytes };
  /** @type {Panel[]} */
  const allPanels = [
    { title: "Device memory", unit: "bytes", height: 190, series: memory, limit },
    { title: "Moved by paging so far", unit: "bytes", height: 64, series: moved },
    { title: "Time lost to paging so far", unit: "time", height: 64, series: lost },
    { title: "Host memory of the process", unit: "bytes", height: 64, series: host },
    { title: "Commands", unit: "count", height: 64, series: work },
  ];
  const panels = allPanels
    .map((panel) => ({ ...panel, series: panel.series.filter((series) => series.peak > 0) }))
    .filter((panel) => panel.series.length > 0);
  if (panels.length === 0) return null;
  panels[0].height = 190;
  /** @type {Mark[]} */
  const marks = [device.first_failure, device.last_failure].flatMap((failure) =>
    failure ? [{ time: failure.time_ns, name: "Refused", isAlarm: true }] : [],
  );
  if (live.peak > 0) marks.push({ time: device.peak_time_ns, name: "Peak", isAlarm: false });
  const series = panels.flatMap((panel) => panel.series);
  const from = Math.min(process.start_ns, ...series.map((one) => one.points[0].time));
  const to = Math.max(
    from + 1,
    process.end_ns,
    ...series.map((one) => one.points[one.points.length - 1].time),
  );
  return new Timeline(panels, marks, { from, to });
}

/**
 * The frames that lead to main are the same for all memory, and tell nothing.
 * @param {FlameNode} root
 */
function dropStartUp(root) {
  let last = root;
  while (last.children.length === 1 && last.children[0].origin === "library") [last] = last.children;
  if (!last.children.some((child) => child.origin === "own")) return;
  root.children = last.children;
  for (const child of root.children) child.parent = root;
}

/** @param {PackedTree} packed @param {string[]} strings */
function unpackTree(packed, strings) {
  /** @type {FlameNode[]} */
  const nodes = [];
  for (let index = 0; index < packed.length; index += 7) {
    const [above, bytes, name, file, line, module, own] = packed.slice(index, index + 7);
    const frame = {
      function: strings[name],
      file: strings[file],
      line,
      module: strings[module],
      own: own === 1,
    };
    const parent = index === 0 ? null : nodes[above];
    const origin =
      !frame.file && !frame.module ? "none" : frame.own ? "own" : frame.module ? "library" : "python";
    nodes.push({ name: frame.function, place: placeOf(frame), line, origin, bytes, parent, children: [] });
    parent?.children.push(nodes[nodes.length - 1]);
  }
  for (const node of nodes) node.children.sort((a, b) => b.bytes - a.bytes);
  if (nodes.length > 0) dropStartUp(nodes[0]);
  return nodes[0];
}

/** @param {Site[]} sites @param {number} wholeBytes */
function sitesTable(sites, wholeBytes) {
  return table(sites, [
    ["Largest holders", "wide", (site) => siteView(site.site)],
    ["Blocks", "number", (site) => formatCount(site.blocks)],
    ["Memory", "number", (site) => formatSize(site.bytes)],
    ["", "share", (site) => meter(site.bytes / wholeBytes)],
  ]);
}

/** @param {Device} device @param {string} whose What follows the title. */
function holdersSection(device, whose) {
  const charts = device.charts;
  const moments = [
    { name: "At the peak", remark: "", time: device.peak_time_ns, sites: device.holders, tree: charts?.peak },
  ];
  const firstName = charts?.last_failure === null ? "At the refusal" : "At the first refusal";
  for (const [name, failure, tree] of /** @type {const} */ ([
    [firstName, device.first_failure, charts?.first_failure],
    ["At the last refusal", device.last_failure, charts?.last_failure],
  ])) {
    if (!failure || tree === null) continue;
    const remark = ` The ${failure.refused_by} refused ${formatSize(failure.requested_bytes)}${failure.site && ` to ${failure.site}`}.`;
    moments.push({ name, remark, time: failure.time_ns, sites: failure.holders, tree });
  }
  const body = element("div", "stacked");
  const show = (/** @type {number} */ index) => {
    const { remark, time, sites, tree } = moments[index];
    tabs.forEach((tab, other) => tab.setAttribute("aria-pressed", `${other === index}`));
    const root = tree && charts ? unpackTree(tree, charts.strings) : undefined;
    const bytes = root?.bytes ?? total(sites.map((site) => site.bytes));
    if (bytes === 0) return fill(body, [emptyState(`No device memory was held.${remark}`)]);
    fill(body, [
      element("p", "muted", [
        `${formatSize(bytes)} was live${time > 0 ? ` after ${formatDuration(time)}` : ""}.${remark}`,
      ]),
      root && root.children.length > 0 && new FlameGraph(root).node,
      root?.children.every((child) => child.origin === "none") &&
        emptyState(
          "This trace has no call stacks, so labels or sizes stand for places. “plimsoll run” records stacks.",
        ),
      sites.length > 0 && element("div", "card", [sitesTable(sites, bytes)]),
    ]);
  };
  const tabs = moments.map((moment, index) => button([moment.name], () => show(index)));
  show(0);
  const tools = [tabs.length > 1 && element("div", "tabs", tabs)];
  return section("holders", `Who held the memory${whose}`, [body], tools);
}

/** @param {Device} device */
function partsCard(device) {
  const whole = total(device.parts.map((part) => Math.max(0, part.bytes)));
  const bar = element(
    "div",
    { class: "parts", "aria-hidden": "true" },
    device.parts.map((part) => {
      const piece = element("span", { class: `part-${part.kind}`, title: part.description });
      piece.style.flexGrow = `${(1000 * part.bytes) / whole}`;
      return part.bytes > 0 && piece;
    }),
  );
  const source = device.parts_total_from_driver ? "as the driver counts it" : "as far as the trace shows";
  return element("div", "card", [
    element("h3", {}, [`${formatSize(device.parts_total_bytes)} at the peak, ${source}`]),
    bar,
    table(device.parts, [
      [
        "Part",
        "wide",
        (part) =>
          element("span", "key", [element("span", `swatch part-${part.kind}`), capitalised(part.description)]),
      ],
      ["Memory", "number", (part) => formatSize(part.bytes)],
      ["Share", "number", (part) => part.bytes > 0 && formatShare(part.bytes / whole)],
    ]),
  ]);
}

/** @param {Paging} paging @returns {[string, string | null][]} */
function pagingRows(paging) {
  const rate = paging.best_bytes_per_second;
  return [
    ["Paged out", `${formatSize(paging.peak_on_host_bytes)} at most`],
    ["Moved", `${formatSize(paging.evicted_bytes)} out, ${formatSize(paging.loaded_bytes)} back`],
    ["Time lost", `${formatDuration(paging.lost_ns)} in ${counted(paging.gates, "pause")}`],
    ["Link's limit", rate ? `${formatDuration(paging.link_limit_ns)}, at ${formatSize(rate)}/s` : null],
  ];
}

/** @param {Process} process @param {Device} device */
function deviceCard(process, device) {
  const size = (/** @type {number | null} */ bytes, rest = "") => (bytes ? formatSize(bytes) + rest : null);
  return element("div", "card", [
    element("h3", {}, [[device.name, device.product].filter(Boolean).join(", ")]),
    definitions([
      ["Total memory", size(device.total_bytes)],
      ["Budget", size(device.budget_bytes)],
      ["Least budget", size(device.least_budget_bytes, device.least_budget_is_floor ? " or more" : "")],
      ["Peak live", formatSize(device.peak_live_bytes)],
      device.paging
        ? ["On the device", size(device.peak_held_bytes, " at most")]
        : ["With caches", device.peak_held_bytes > device.peak_live_bytes && size(device.peak_held_bytes)],
      ["Driver's peak", size(device.peak_driver_bytes)],
      ["Peak pinned", size(device.peak_pinned_bytes)],
      [
        "Overflowed",
        size(
          device.overflowed_bytes,
          ` in ${counted(device.overflows, "block")}, at most ` +
            `${formatSize(device.peak_overflow_bytes)} at once, for ${formatDuration(device.overflowed_ns)}`,
        ),
      ],
      ...(device.paging ? pagingRows(device.paging) : []),
      ["Spilled", size(device.spilled_bytes, ` in ${counted(device.spills, "spill")}`)],
      [
        "Live at the end",
        size(device.live_at_end_bytes, ` in ${counted(device.live_at_end_blocks, "block")}`),
      ],
      [
        "Held back",
        process.held_back_ns > 0 && `${formatDuration(process.held_back_ns)}, by --max-in-flight`,
      ],
    ]),
  ]);
}

class MemoryView {
  /** @param {Report} report */
  constructor(report) {
    this.places = report.processes.flatMap((process) =>
      process.devices.map((device) => ({ process, device })),
    );
    this.node = element("div");
    /** @type {Timeline | null} */
    this.timeline = null;
    this.names = this.places.map(
      ({ process, device }) => (report.processes.length > 1 ? `${process.name}, ` : "") + device.name,
    );
    const peaks = this.places.map(({ device }) => device.peak_live_bytes);
    const options = this.names.map((name, index) => `${name}: ${formatSize(peaks[index])}`);
    this.menu = menu("Process and device", options, (index) => {
      this.show(index);
      this.menu?.focus();
    });
    const alarmed = report.findings.map((finding) => (finding.alarm ? this.indexOf(finding) : -1));
    if (peaks.length > 0) this.show(alarmed.find((index) => index >= 0) ?? peaks.indexOf(largest(peaks)));
  }

  /** @param {{process: string, device: string}} wanted Without a device, the process's first. */
  indexOf(wanted) {
    return this.places.findIndex(
      ({ process, device }) => process.name === wanted.process && [device.name, ""].includes(wanted.device),
    );
  }

  /**
   * What shows that place, if the page has it.
   * @param {{process: string, device: string}} wanted
   */
  revealer(wanted) {
    const index = this.indexOf(wanted);
    return index < 0
      ? null
      : () => {
          this.show(index);
          byId("memory").scrollIntoView();
          this.timeline?.area.focus({ preventScroll: true });
        };
  }

  /** @param {number} index */
  show(index) {
    const { process, device } = this.places[index];
    if (this.menu) this.menu.selectedIndex = index;
    this.timeline = device.charts ? makeTimeline(process, device, device.charts) : null;
    const lack = device.charts
      ? "Nothing was recorded on this device."
      : "The page had no room for this device's charts. A report on fewer traces has them.";
    const whose = this.menu ? ` in ${this.names[index]}` : "";
    fill(this.node, [
      section("memory", "Memory over time", [this.timeline?.node ?? emptyState(lack)], [this.menu]),
      holdersSection(device, whose),
      section("parts", `The parts of memory${whose}`, [
        element("div", "columns", [
          device.parts.length > 0 && partsCard(device),
          deviceCard(process, device),
        ]),
      ]),
    ]);
  }

  /** A canvas does not follow a change of colours by itself. */
  redraw() {
    this.timeline?.show(this.timeline.span);
  }
}
