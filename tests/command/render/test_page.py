"""The report's page in a real browser, which PLIMSOLL_BROWSER names."""

import os
import re
import tempfile
import time
from pathlib import Path

import test_command
from browser import Browser
from scenes import hostile_run, solver, write_run


class Page(test_command.WithTraces):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        cls.addClassCleanup(profile.cleanup)
        cls.browser = Browser(os.environ["PLIMSOLL_BROWSER"], Path(profile.name))
        cls.addClassCleanup(cls.browser.close)

    def open(self, *arguments: str, width: int = 1200, scheme: str = "light") -> None:
        self.page = self.folder / "report.html"
        self.text(*arguments, "--html", self.page)
        self.browser.open(self.page, width=width, scheme=scheme)

    def tearDown(self) -> None:
        self.assertEqual(self.browser.complaints(), [])
        self.assertEqual(
            [url for url in self.browser.requests() if not url.startswith("data:")], [self.page.as_uri()]
        )

    def shown(self, selector: str) -> str:
        return "\n".join(self.browser.texts(selector))

    def span(self) -> tuple[float, float]:
        start, end = re.findall(r"[\d.]+", self.shown(".range"))
        return float(start), float(end)

    def picture(self) -> str:
        return str(self.browser.evaluate("document.querySelector('canvas').toDataURL()"))

    def test_findings_come_first_with_evidence_stack_and_remedy(self) -> None:
        self.open(self.leaky)
        [leak] = self.json(self.leaky)["findings"]
        self.assertIn("1 problem found", self.shown("h1"))
        self.assertEqual(self.browser.texts("nav a")[0], "Findings")
        for part in ("Leak", "160 MiB", leak["site"], leak["evidence"], leak["remedy"], "model.py:5"):
            self.assertIn(part, self.shown("[data-kind=leak]"))
        self.assertIn("232 MiB", self.shown(".figure strong"))
        self.assertIn("→ cuda:0400", self.shown("#transfers tbody"))

    def test_healthy_unseen_and_stackless_runs_say_so(self) -> None:
        self.open(self.healthy)
        self.assertIn("No problem found", self.shown("h1"))
        self.open(write_run(self.folder / "unseen.trace", []))
        self.assertIn("Nothing was seen", self.shown("h1"))
        (self.folder / "log.csv").write_text("Action,Pointer,Size\nallocate,0x100,4096\nfree,0x100,4096\n")
        self.open(str(self.folder / "log.csv"))
        self.assertIn("no call stacks", self.shown("#holders"))
        self.assertIn("No copy", self.shown("#transfers"))

    def test_a_killed_run_gets_no_all_clear_and_its_rank_is_named(self) -> None:
        traces = self.ranks(8, 8, 8)
        write_run(Path(traces[1]), [solver()], rank=1, signal=9)
        self.open(*traces)
        self.assertIn("but the run failed", self.shown("h1"))
        self.assertIn("rank1.trace was killed by signal 9", self.shown(".run"))

    def test_a_fault_of_all_ranks_is_one_card_with_a_short_site(self) -> None:
        leaky = solver(leak_mib=4, name=b"<int>" * 200)
        self.open(*(write_run(self.folder / f"{rank}", [leaky], rank=rank) for rank in range(25)))
        [card] = self.browser.texts(".finding")
        self.assertIn("rank 16, cuda:0 (160 MiB); 8 more places", card)
        self.assertRegex(self.shown(".site"), r"^step.{,200}\(model.py:40\)$")

    def test_the_chart_zooms_by_drag_wheel_and_keys(self) -> None:
        self.open(self.leaky)
        whole, picture = self.span(), self.picture()
        self.browser.drag(".plot", 0.4, 0.6)
        start, end = self.span()
        self.assertAlmostEqual((end - start) / (whole[1] - whole[0]), 0.21, delta=0.02)
        self.assertNotEqual(self.picture(), picture)
        self.browser.press("+")
        self.assertAlmostEqual(self.span()[1] - self.span()[0], (end - start) / 2, delta=1)
        start = self.span()[0]
        for _ in range(25):
            self.browser.press("ArrowLeft")
            self.browser.press("ArrowLeft")
        self.assertLess(self.span()[0], start)
        self.browser.press("Escape")
        self.assertEqual((self.span(), self.picture()), (whole, picture))
        point = self.browser.locate(".plot")
        time.sleep(0.5)  # The chart leaves the wheel to a page that has just moved.
        self.browser.mouse("Wheel", point, deltaX=0, deltaY=-250)
        self.assertAlmostEqual(self.span()[1] - self.span()[0], (whole[1] - whole[0]) / 2, delta=2)
        self.browser.click("#memory .tools button:last-child")
        self.assertEqual(self.span(), whole)

    def test_the_read_out_gives_the_values_under_the_pointer(self) -> None:
        self.open(self.leaky)
        self.browser.mouse("Moved", self.browser.locate(".plot", 0.98))
        self.assertRegex(self.shown(".readout"), "Live232 MiB.*Host resident50 MiB.*In flight1")
        self.browser.click("#memory .legend button")
        self.browser.mouse("Moved", self.browser.locate(".plot"))
        self.assertNotIn("Live", self.shown(".readout"))

    def test_paging_is_on_the_timeline_and_among_the_figures(self) -> None:
        self.open(self.paged)
        self.browser.mouse("Moved", self.browser.locate(".plot", 0.948))
        self.assertRegex(
            self.shown(".readout"),
            "On the device768 MiBPaged out256 MiBWent out2.50 GiBCame back2.25 GiBTime lost152 ms",
        )
        self.assertIn("paging moved another 5 GiB", self.shown(".figures"))
        self.assertRegex(self.shown("#parts"), "Time lost160 ms in 20 pausesLink's limit100 ms, at 50 GiB/s")

    def test_the_flame_graph_zooms_and_searches(self) -> None:
        self.open(write_run(self.folder / "refused.trace", [solver(leak_mib=4, is_refused=True)]))
        everything = ["all", "main", "step", "set_up", "make_grid", "make_halo"]
        self.assertEqual(self.browser.texts(".box .name"), everything)
        self.browser.click("[aria-label='set_up, 72 MiB']")
        self.assertEqual(self.browser.texts(".box:not(.caller) .name"), everything[3:])
        for key in ("ArrowDown", "ArrowRight", "Enter"):
            self.browser.press(key)
        self.assertEqual(self.browser.texts(".box:not(.caller) .name"), ["make_halo"])
        self.browser.press("Escape")
        self.browser.click("input")
        self.browser.call("Input.insertText", text="MAKE_")
        self.assertEqual(self.browser.texts(".match .name"), everything[4:])
        self.assertEqual(self.shown(".matches"), "72 MiB (31%)")
        self.browser.click(".tabs button:last-child")
        self.assertIn("The driver refused 512 MiB", self.shown("#holders"))

    def test_hostile_names_stay_text(self) -> None:
        self.open(hostile_run(self.folder / "<b>.trace"), "--compare", self.healthy)
        self.assertEqual(
            self.browser.evaluate("[window.hit, document.scripts.length, document.images.length]"),
            [None, 2, 0],
        )
        for selector in (
            ".command",
            ".site",
            ".stack",
            ".warnings",
            ".flame",
            "#comparison",
            "#environment dl",
            "pre",
        ):
            self.assertIn(
                "</script><script>window.hit=1</script><!--<img src=x", self.shown(selector), selector
            )
        self.assertNotRegex(self.shown("main"), "[\x1b\x9b\u2028\u202e]")

    def test_the_policy_stops_scripts_and_requests(self) -> None:
        self.open(self.healthy)
        self.browser.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'hit=1'}))"
        )
        self.assertIsNone(self.browser.evaluate("window.hit"))
        self.assertEqual(
            self.browser.evaluate("fetch('data:,').then(() => 'allowed', () => 'refused')"), "refused"
        )
        self.assertIn("Content Security Policy", str(self.browser.complaints()))
        self.browser.open(self.page)

    def test_ranks_can_be_chosen_and_the_bug_report_copied(self) -> None:
        self.open(*self.ranks(56, 56, 248))
        self.assertIn("Imbalance 2.00", self.shown("#processes"))
        self.assertIn("256 MiB was live", self.shown("#holders"))
        self.browser.click("#processes button")
        self.assertIn("in rank 0, cuda:064 MiB was live", self.shown("#holders"))
        self.browser.call(
            "Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"]
        )
        self.browser.click(".copy")
        copied = self.browser.evaluate("navigator.clipboard.readText()")
        self.assertRegex(copied, r"CUDA driver +13\.0")
        self.assertNotIn("secret-host", copied)

    def test_it_follows_the_theme_and_fits_a_phone(self) -> None:
        self.open(
            hostile_run(self.folder / "a.trace"),
            *self.ranks(8, 16),
            "--compare",
            self.leaky,
            width=360,
            scheme="dark",
        )
        self.assertLessEqual(self.browser.evaluate("document.documentElement.scrollWidth"), 360)
        scheme = "getComputedStyle(document.body).colorScheme"
        self.assertEqual(self.browser.evaluate(scheme), "dark")
        picture = self.picture()
        self.browser.click("#theme")
        self.assertEqual(self.browser.evaluate(scheme), "light")
        self.assertNotEqual(self.picture(), picture)
