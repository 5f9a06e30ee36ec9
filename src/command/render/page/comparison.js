// What has changed since the baseline.

/** @typedef {{name: Child, amounts: Amounts, format: (value: number) => string}} Change */

/** @param {string} title @param {Change[]} changes */
function changesCard(title, changes) {
  const difference = (/** @type {Change} */ { amounts: { before, after }, format }) =>
    element("span", after > before ? "up" : after < before ? "down" : "muted", [
      formatChange(after - before, format),
    ]);
  return element("div", "card", [
    table(changes, [
      [title, "wide", (change) => change.name],
      ["Before", "number", (change) => change.format(change.amounts.before)],
      ["After", "number", (change) => change.format(change.amounts.after)],
      ["Change", "number", difference],
    ]),
  ]);
}

/** @param {Comparison} comparison */
function comparisonSection(comparison) {
  const findings = comparison.findings.map(({ status, kind, site, bytes, count }) => ({
    name: element("span", "where", [
      element("span", `badge ${status}`, [capitalised(status)]),
      element("strong", {}, [titleOf(kind)]),
      siteView(site),
    ]),
    ...(bytes.before + bytes.after > 0
      ? { amounts: bytes, format: formatSize }
      : { amounts: count, format: formatCount }),
  }));
  const measures = Object.entries(comparison.labels).map(([key, name]) => ({
    name,
    amounts: /** @type {Amounts} */ (Reflect.get(comparison, key)),
    format: key.endsWith("_bytes") ? formatSize : key.endsWith("_ns") ? formatDuration : formatCount,
  }));
  const routes = comparison.transfers.map((route) => ({
    name: routeName(route),
    amounts: route.bytes,
    format: formatSize,
  }));
  const sites = comparison.grown_sites.map(({ site, bytes }) => ({
    name: siteView(site),
    amounts: bytes,
    format: formatSize,
  }));
  const [first = "", ...others] = comparison.baseline;
  return section(
    "comparison",
    `Compared with ${fileName(first)}${others.length > 0 ? ` and ${others.length} more` : ""}`,
    [
      element("div", "stacked", [
        findings.length > 0 ? changesCard("Findings", findings) : emptyState("Neither run has a finding."),
        element("div", "columns", [
          changesCard("Totals", measures),
          element("div", "stacked", [
            sites.length > 0
              ? changesCard("Sites that grew", sites)
              : emptyState("No site holds more at the peak."),
            routes.length > 0 && changesCard("Transfers", routes),
          ]),
        ]),
      ]),
    ],
  );
}
