"""`plimsoll report` as a user runs it. PLIMSOLL_COMMAND names the program."""

import gzip
import json
import os
import random
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from scenes import HOSTILE, MIB, Process, hostile_run, paged_solver, solver, write_run


def report(*arguments: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    command = [os.environ["PLIMSOLL_COMMAND"], "report", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, input=stdin, timeout=120, check=False)


class WithTraces(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.healthy = write_run(self.folder / "healthy.trace", [solver()])
        self.leaky = write_run(self.folder / "leaky.trace", [solver(leak_mib=4)])
        self.paged = write_run(self.folder / "paged.trace", [paged_solver()])

    def text(self, *arguments: str | Path) -> str:
        finished = report(*arguments)
        self.assertEqual(finished.returncode, 0, finished.stderr)
        return finished.stdout.decode()

    def json(self, *arguments: str | Path) -> Any:
        return json.loads(self.text(*arguments, "--json"))

    def ranks(self, *grids_mib: int) -> list[str]:
        return [
            write_run(self.folder / f"rank{rank}.trace", [solver(grid_mib=mib)], rank=rank)
            for rank, mib in enumerate(grids_mib)
        ]


class Forms(WithTraces):
    def test_json_has_the_amounts_and_the_finding(self) -> None:
        result = self.json(self.leaky)
        self.assertEqual(result["peak_live_bytes"], (64 + 8 + 160) * MIB)
        self.assertGreaterEqual(result["least_budget_bytes"], result["peak_live_bytes"])
        self.assertEqual(
            [result[key] for key in ("allocations", "frees", "submissions", "waits")], [42, 2, 40, 40]
        )
        [leak] = result["findings"]
        self.assertEqual(
            (leak["kind"], leak["bytes"], leak["site"]), ("leak", 160 * MIB, "step (model.py:40)")
        )
        self.assertEqual([frame["function"] for frame in leak["stack"]], ["step", "main"])
        [route] = result["transfers"]
        self.assertEqual((route["to"], route["copies"], route["bytes"]), ("cuda:0", 40, 40 * MIB))

    def test_json_keeps_its_keys_and_documents_them(self) -> None:
        def paths(value: Any, above: str = "") -> set[str]:
            if isinstance(value, dict):
                return set().union(*(paths(inner, f"{above}.{key}") for key, inner in value.items()))
            if isinstance(value, list) and value:
                return set().union(*(paths(inner, above) for inner in value))
            return {above[1:]}

        refused = write_run(self.folder / "refused.trace", [solver(leak_mib=4, is_refused=True)], rank=2)
        printed = paths(self.json(refused, self.paged, *self.ranks(64, 128), "--compare", self.healthy))
        self.assertEqual(printed, set(Path(__file__).with_name("json_keys.txt").read_text().split()))
        manual = (Path(__file__).parents[3] / "docs/report.md").read_text()
        keys = {key for path in printed for key in path.split(".")}
        self.assertEqual(keys - set(re.findall(r"`(\w+)`", manual)), set())

    def test_json_and_text_tell_what_paging_cost(self) -> None:
        result = self.json(self.paged)
        [device] = result["processes"][0]["devices"]
        self.assertEqual((device["peak_live_bytes"], device["peak_held_bytes"]), (1024 * MIB, 768 * MIB))
        expected = {
            "gates": 20,
            "evicted_bytes": 2560 * MIB,
            "loaded_bytes": 2560 * MIB,
            "peak_on_host_bytes": 256 * MIB,
            "lost_ns": 160_000_000,
            "copying_ns": 110_000_000,
            "link_limit_ns": 100_000_000,
            "best_bytes_per_second": 50 * 1024 * MIB,
        }
        self.assertEqual(device["paging"], expected)
        self.assertIsNone(self.json(self.healthy)["processes"][0]["devices"][0]["paging"])
        text = " ".join(self.text(self.paged).split())
        for part in (
            "1 GiB of device memory, with what was paged out",
            "Peak held 768 MiB",
            "Paging 2.50 GiB went out and 2.50 GiB came back",
            "Time lost 160 ms in 20 pauses",
            "Link's limit 100 ms, at 50 GiB/s",
            f"With a budget of {result['least_budget_bytes'] // MIB}MiB",
        ):
            self.assertIn(part, text)

    def test_a_number_that_is_not_known_is_null(self) -> None:
        (self.folder / "log.csv").write_text("Action,Pointer,Size\nallocate,0x100,4096\n")
        [process] = self.json(self.folder / "log.csv")["processes"]
        self.assertEqual(
            [process["pid"], process["peak_host_resident_bytes"], process["devices"][0]["total_bytes"]],
            [None] * 3,
        )

    def test_text_tells_the_finding_in_100_columns(self) -> None:
        text = self.text(self.leaky, "--compare", self.healthy)
        for part in (
            "leak: 160 MiB at step (model.py:40)",
            "Remedy: ",
            "from main (model.py:5)",
            "--budget ",
            "13.0",
        ):
            self.assertIn(part, text)
        self.assertLessEqual(max(map(len, text.splitlines())), 100)

    def test_only_a_run_that_was_seen_is_called_healthy(self) -> None:
        self.assertIn("No problem found", self.text(self.healthy))
        text = self.text(write_run(self.folder / "unseen.trace", []))
        self.assertIn("nothing seen", text)
        self.assertNotIn("No problem", text)

    def test_ranks_merge_and_show_their_imbalance(self) -> None:
        traces = self.ranks(56, 56, 248)
        balance = self.json(*traces)["balance"]
        self.assertEqual([member["peak_live_bytes"] // MIB for member in balance["members"]], [64, 64, 256])
        self.assertAlmostEqual(balance["imbalance"], 2)
        self.assertIn("imbalance 2.00: rank 2 peaks at 256 MiB", self.text(*traces))

    def test_text_says_which_rank_was_killed(self) -> None:
        traces = self.ranks(8, 8, 8)
        write_run(Path(traces[1]), [solver()], rank=1, signal=9)
        self.assertRegex(self.text(*traces), r"(?s)rank0.*rank2.*status 0.*rank1.*signal 9")

    def test_a_fault_of_all_ranks_is_told_once(self) -> None:
        traces = [write_run(self.folder / f"{rank}", [solver(leak_mib=4)], rank=rank) for rank in range(3)]
        self.assertEqual(
            re.findall(r"leak: .*\[(.*)]", self.text(*traces)), ["rank 0, cuda:0, and in 2 more places"]
        )
        self.assertEqual(len(self.json(*traces)["findings"]), 3)

    def test_a_terminal_finds_nothing_to_obey(self) -> None:
        trace = hostile_run(self.folder / "a\x1b[2J.trace")
        for options in ([], ["--json"], ["--compare", self.healthy], ["--fail-on", "any"]):
            finished = report(trace, *options)
            self.assertIn(b"window.hit", finished.stdout)
            self.assertNotRegex(
                (finished.stdout + finished.stderr).decode(), "[\0-\t\v-\x1f\x7f-\x9f\u2028\u202e]"
            )
        self.assertIn(HOSTILE + "\ufffd", self.json(trace)["findings"][0]["site"])

    def test_random_bytes_in_names_leave_every_form_valid(self) -> None:
        generator = random.Random(7)
        alphabet = b'\0\x1b\x7f\x80\x9b\xbf\xc2\xe2\xed\xf0\xf4\xff\\"< a'
        names = [bytes(generator.choices(alphabet, k=generator.choice([1, 3, 9, 2000]))) for _ in range(12)]
        processes = [solver(leak_mib=4, name=name, pid=100 + index) for index, name in enumerate(names)]
        trace = write_run(self.folder / "random.trace", processes)
        text = self.text(trace, "--html", self.folder / "page", "--perfetto", self.folder / "events")
        self.assertNotRegex(text, "[\0-\t\v-\x1f\x7f-\x9f]")
        self.assertEqual(len(self.json(trace)["findings"]), 12)
        json.loads((self.folder / "events").read_text())
        self.assertEqual((self.folder / "page").read_text().count("</script>"), 2)

    def test_a_page_stays_small_and_says_what_it_leaves_out(self) -> None:
        def crowded(pid: int) -> Process:
            process = solver(pid=pid)
            for index in range(600):
                stack = process.stack(1, b"%d" % index + b"<" * 300, index)
                process.add("allocate", address=(100 + index) << 40, bytes=MIB, stack=stack, other=1)
            return process

        self.text(
            write_run(self.folder / "crowd.trace", [*map(crowded, range(100, 112))]),
            "--html",
            self.folder / "page",
        )
        page = (self.folder / "page").read_text()
        self.assertLess(len(page), 10_000_000)
        self.assertRegex(page, r"this page leaves out \d+ devices' charts")


class Comparison(WithTraces):
    def changes(self, trace: str, baseline: str) -> list[tuple[str, str, int, int]]:
        findings = self.json("--compare", baseline, trace)["comparison"]["findings"]
        return [
            (one["status"], one["kind"], one["bytes"]["before"], one["bytes"]["after"]) for one in findings
        ]

    def test_findings_are_new_cured_changed_or_unchanged(self) -> None:
        worse = write_run(self.folder / "worse.trace", [solver(leak_mib=8)])
        self.assertEqual(self.changes(self.leaky, self.healthy), [("new", "leak", 0, 160 * MIB)])
        self.assertEqual(self.changes(self.healthy, self.leaky), [("cured", "leak", 160 * MIB, 0)])
        self.assertEqual(self.changes(worse, self.leaky), [("changed", "leak", 160 * MIB, 320 * MIB)])
        self.assertEqual(self.changes(self.leaky, self.leaky), [("unchanged", "leak", 160 * MIB, 160 * MIB)])
        self.assertRegex(
            self.text(self.healthy, "--compare", self.leaky), r"cured +leak +160 MiB +-> +0 B +step"
        )

    def test_a_run_that_was_not_seen_cures_nothing(self) -> None:
        unseen = write_run(self.folder / "unseen.trace", [])
        self.assertEqual(self.changes(unseen, self.leaky), [("new", "nothing_seen", 0, 0)])

    def test_only_the_site_that_grew_is_named_also_after_an_edit(self) -> None:
        for shift, site in ((0, "make_grid (model.py:20)"), (10, "make_grid (model.py)")):
            edited = write_run(
                self.folder / "edited.trace", [solver(leak_mib=4, grid_mib=96, line_shift=shift)]
            )
            comparison = self.json(edited, "--compare", self.leaky)["comparison"]
            self.assertEqual(
                comparison["grown_sites"], [{"site": site, "bytes": {"before": 64 * MIB, "after": 96 * MIB}}]
            )
            self.assertEqual(comparison["peak_live_bytes"], {"before": 232 * MIB, "after": 264 * MIB})
            self.assertEqual([one["status"] for one in comparison["findings"]], ["unchanged"])


class Perfetto(WithTraces):
    def events(self, *traces: str) -> Any:
        return json.loads(self.text(*traces, "--perfetto", "/dev/stdout"))["traceEvents"]

    def test_the_tracks_agree_with_the_report(self) -> None:
        events = self.events(self.leaky)

        def counter(name: str) -> list[int]:
            return [
                sum(event["args"].values())
                for event in events
                if event["ph"] == "C" and event["name"] == name
            ]

        self.assertEqual((max(counter("cuda:0 live")), counter("cuda:0 live")[-1]), (232 * MIB, 160 * MIB))
        self.assertEqual(counter("cuda:0 in flight"), [1, 2, 0] * 40)
        self.assertEqual(counter("host resident"), [50 * MIB])
        self.assertEqual([event["dur"] for event in events if event["ph"] == "X"], [2000] * 40)
        for category, names in (
            ("submission", ["relax"] * 40),
            ("copy", ["copy to the device"] * 40),
            ("finding", ["leak"]),
        ):
            self.assertEqual([event["name"] for event in events if event.get("cat") == category], names)

    def test_the_budget_has_its_name_and_a_finding_the_time_of_its_refusal(self) -> None:
        process = solver()
        process.add("sample", memory=5, bytes=100 * MIB)
        for _ in range(2):
            process.add("failure", bytes=512 * MIB)
        events = self.events(write_run(self.folder / "refused.trace", [process]))
        last = {event["name"]: event for event in events}
        self.assertEqual(last["cuda:0 budget"]["args"], {"bytes": 100 * MIB})
        self.assertEqual(last["out_of_memory"]["ts"], last["request refused"]["ts"])

    def test_each_gate_is_a_slice_on_a_track_of_its_own(self) -> None:
        events = self.events(self.paged)
        [track] = [event["tid"] for event in events if event.get("args") == {"name": "cuda:0 paging"}]
        gates = [event for event in events if event["name"] == "paging"]
        self.assertEqual([(gate["tid"], gate["dur"]) for gate in gates], [(track, 8000)] * 20)
        self.assertEqual(
            gates[0]["args"], {"evicted_bytes": 256 * MIB, "loaded_bytes": 0, "copying_ns": 5_000_000}
        )
        levels = [event for event in events if event["name"] == "cuda:0 paged out"]
        self.assertEqual([event["args"]["bytes"] for event in levels], [256 * MIB, 0] * 10)
        self.assertAlmostEqual(levels[0]["ts"], gates[0]["ts"] + 8000)

    def test_ranks_with_the_same_id_stay_apart(self) -> None:
        names = {
            event["pid"]: event["args"]["name"]
            for event in self.events(*self.ranks(8, 8))
            if event["name"] == "process_name"
        }
        self.assertEqual(sorted(names.values()), ["rank 0", "rank 1"])


class Statuses(WithTraces):
    def refusal(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        finished = report(*arguments, stdin=stdin)
        self.assertEqual((finished.returncode, finished.stdout), (2, b""), finished.stderr)
        return finished.stderr.decode()

    def test_fail_on_gives_status_5_and_still_one_object(self) -> None:
        for kinds, status in (
            (["leak"], 5),
            (["any"], 5),
            (["churn,leak"], 5),
            (["leak", "churn"], 5),
            (["churn"], 0),
        ):
            options = [word for kind in kinds for word in ("--fail-on", kind)]
            finished = report(*options, self.leaky, "--json")
            self.assertEqual((finished.returncode, len(json.loads(finished.stdout)["findings"])), (status, 1))
            self.assertEqual(report(*options, self.healthy).returncode, 0)

    def test_an_unknown_kind_is_refused_with_the_list(self) -> None:
        for kinds in ("leaks", "leak,", ""):
            self.assertRegex(
                self.refusal(self.leaky, "--fail-on", kinds), "no kind of finding.*leak, backlog.* any"
            )

    def test_a_trace_is_not_counted_twice(self) -> None:
        self.assertIn("named twice", self.refusal(self.leaky, f"{self.folder}/./leaky.trace"))

    def test_an_error_escapes_the_name_of_a_file(self) -> None:
        self.assertIn("a\\x1b[2J", self.refusal(self.folder / "a\x1b[2J"))

    def test_no_input_is_written_over(self) -> None:
        before = Path(self.leaky).read_bytes()
        (self.folder / "link").symlink_to(self.leaky)
        self.assertIn("is an input", self.refusal(self.leaky, "--html", self.folder / "link"))
        self.assertIn(
            "is an input", self.refusal(self.healthy, "--compare", self.leaky, "--perfetto", self.leaky)
        )
        self.assertIn(
            "both name",
            self.refusal(self.leaky, "--html", self.folder / "a", "--perfetto", f"{self.folder}/./a"),
        )
        self.assertIn("standard output", self.refusal(self.leaky, "--html", "/dev/stdout", "--json"))
        self.assertEqual(Path(self.leaky).read_bytes(), before)

    def test_bad_files_are_named_and_leave_the_output_as_it_was(self) -> None:
        damaged = bytearray(Path(self.leaky).read_bytes())
        damaged[13000] ^= 0x55
        page = self.folder / "page.html"
        page.write_text("old")
        for name, contents in (
            ("empty", b""),
            ("damaged", bytes(damaged)),
            ("prose", b"Dear all,\n"),
            ("missing", None),
        ):
            if contents is not None:
                (self.folder / name).write_bytes(contents)
            self.assertIn(name, self.refusal(self.folder / name, "--html", page))
        self.assertEqual(page.read_text(), "old")
        self.assertIn("cannot write", self.refusal(self.leaky, "--html", self.folder / "no/page.html"))
        for option in ("--html", "--perfetto"):
            self.assertEqual(report(self.leaky, option, "/dev/full").returncode, 3)

    def test_gzip_pipes_and_cut_files_are_read(self) -> None:
        contents = Path(self.leaky).read_bytes()
        piped = report("/dev/stdin", "--json", stdin=gzip.compress(contents))
        self.assertEqual(json.loads(piped.stdout)["peak_live_bytes"], 232 * MIB)
        self.assertIn("must be a file", self.refusal("/dev/stdin", "--perfetto", self.folder / "out"))
        (self.folder / "cut").write_bytes(contents[:14000])
        cut = self.json(self.folder / "cut", "--perfetto", self.folder / "out")
        self.assertTrue(cut["traces"][0]["cut_off"] and cut["warnings"])
        self.assertLess(0, cut["peak_live_bytes"])
