// Puts the page together. The build joins all scripts into one, which ends by calling main.

/** @param {() => void} redraw */
function followTheme(redraw) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const use = (/** @type {boolean} */ isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    redraw();
  };
  use(prefersDark.matches);
  prefersDark.addEventListener("change", () => use(prefersDark.matches));
  byId("theme").addEventListener("click", () => use(!document.documentElement.classList.contains("dark")));
}

function main() {
  const report = /** @type {Report} */ (JSON.parse(byId("data").textContent ?? ""));
  const [trace] = report.traces;
  if (trace) document.title = `${visible(report.program || fileName(trace.path))}: Plimsoll report`;

  const memory = new MemoryView(report);
  const hasSeen = !hasSeenNothing(report);
  fill(byId("report"), [
    overview(report),
    findingsSection(report, (finding) => memory.revealer(finding)),
    hasSeen && figures(report),
    report.comparison && comparisonSection(report.comparison),
    memory.node,
    hasSeen && transfersSection(report),
    report.processes.length > 1 && processesSection(report, memory),
    environmentSection(report),
    element("footer", "muted", [
      `Made by Plimsoll ${report.version}. This page is one file, and asks the network for nothing.`,
    ]),
  ]);
  fill(
    byId("contents"),
    [...document.querySelectorAll("section")].map(({ id }) =>
      element("a", { href: `#${id}` }, [capitalised(id)]),
    ),
  );

  followTheme(() => memory.redraw());
  addEventListener("scroll", (event) => (Timeline.scrolledAt = event.timeStamp));
}
