#!/usr/bin/env python3
"""Runs one of two checks on the sources of a build that is configured with PLIMSOLL_UNITY=target.

tidy   runs clang-tidy on each file that the build compiles.
alone  compiles each source of a unity file by itself, to find includes that only a neighbour supplies.

A pass is remembered in the cache folder, by the content of all that the check reads.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
CLANG, SCAN, TIDY = "clang-22", "clang-scan-deps-22", "clang-tidy-22"
TIDY_FLAGS = ["-D__clang_analyzer__", "-fno-caret-diagnostics", "-Wno-error", "-Wno-deprecated-declarations"]


@dataclass(eq=False)
class Unit:
    file: str
    flags: tuple[str, ...]
    # These are all the files that the compiler reads, in its order.
    inputs: list[str] = field(default_factory=list)
    verdict: Path = Path()


def run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def compiled_units(build: Path) -> list[Unit]:
    """Clang cannot parse the CUDA toolkit in CUDA mode, so .cu files have only nvcc's warnings."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = entry["file"]
        is_generated = file.startswith(f"{build}/") and "/Unity/" not in file
        if file.endswith((".c", ".cpp", ".cxx")) and not is_generated:
            words = shlex.split(entry["command"])
            # Clang cannot read g++'s omp.h.
            units.append(
                Unit(file, tuple(word for word in words[1 : words.index("-o")] if word != "-fopenmp"))
            )
    return units


def sources_of(unit: Unit) -> list[str]:
    return (
        re.findall(r'#include "(.*)"', Path(unit.file).read_text()) if "/Unity/" in unit.file else [unit.file]
    )


@functools.cache
def digest_of(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def without_passed(units: list[Unit], settings: list[str], cache: Path) -> list[Unit]:
    """`settings` has, for each unit, all that its verdict depends on besides its flags and its inputs."""
    commands = [
        {
            "directory": "/",
            "file": unit.file,
            "arguments": [shutil.which(CLANG), *unit.flags, "-c", unit.file, f"-o{i}"],
        }
        for i, unit in enumerate(units)
    ]
    with tempfile.NamedTemporaryFile("w") as database:
        json.dump(commands, database)
        database.flush()
        # A unit that cannot be scanned has no inputs. It is checked each time, and so shows its error.
        scan = subprocess.run(
            [SCAN, "-compilation-database", database.name], capture_output=True, check=False
        )
    for rule in scan.stdout.decode().replace("\\\n", "").splitlines():
        number, inputs = rule.split(":", 1)
        units[int(number)].inputs = [
            name.replace("\\ ", " ") for name in re.split(r"(?<!\\) +", inputs.strip())
        ]
    for unit, setting in zip(units, settings, strict=True):
        key = repr(
            (digest_of(__file__), setting, unit.flags, [(name, digest_of(name)) for name in unit.inputs])
        )
        unit.verdict = cache / hashlib.sha256(key.encode()).hexdigest()
    left = [unit for unit in units if not (unit.inputs and unit.verdict.exists())]
    print(f"Checking {len(left)} files; {len(units) - len(left)} have passed as they are", flush=True)
    return left


def judge(unit: Unit, result: subprocess.CompletedProcess[str]) -> bool:
    if result.returncode == 0:
        unit.verdict.touch()
    else:
        print(f"{unit.file} failed:\n{result.stdout}", flush=True)
    return result.returncode == 0


def check_tidy(build: Path, cache: Path, pool: ThreadPoolExecutor) -> bool:
    units = [Unit(unit.file, (*unit.flags, *TIDY_FLAGS)) for unit in compiled_units(build)]
    covered = {source for unit in units for source in sources_of(unit)}
    listing = run("git", "-C", str(CHECKOUT), "ls-files", "-co", "--exclude-standard", "*.c", "*.cpp")
    for name in listing.stdout.splitlines():
        if str(CHECKOUT / name) not in covered:
            print(f"clang-tidy leaves out {name}, which this build does not compile")

    version = run(TIDY, "--version").stdout
    left = without_passed(
        units, [version + run(TIDY, "--dump-config", unit.file, "--").stdout for unit in units], cache
    )
    left.sort(key=lambda unit: -sum(Path(source).stat().st_size for source in sources_of(unit)))
    return all(
        list(pool.map(lambda unit: judge(unit, run(TIDY, "--quiet", unit.file, "--", *unit.flags)), left))
    )


def is_own_header(name: str) -> bool:
    return name.startswith(f"{CHECKOUT}/") and name.endswith(".hpp")


def groups_of(units: list[Unit]) -> list[list[Unit]]:
    """Groups units that have the same flags and many headers in common."""
    inputs = {unit: set(unit.inputs) for unit in units}

    def share_left_to_parse(group: list[Unit]) -> float:
        saved = (len(group) - 1) * len(set.intersection(*(inputs[unit] for unit in group)))
        return 1 - saved / sum(len(inputs[unit]) for unit in group)

    users = defaultdict(list)
    for unit in units:
        for header in filter(is_own_header, unit.inputs):
            users[header, unit.flags].append(unit)
    groups: list[list[Unit]] = []
    taken: set[Unit] = set()
    candidates = list(users.values())
    while candidates := [
        rest for group in candidates if len(rest := [u for u in group if u not in taken]) > 2
    ]:
        groups.append(min(candidates, key=share_left_to_parse))
        taken.update(groups[-1])
    return groups + [[unit] for unit in units if unit not in taken]


def compile_group(group: list[Unit]) -> bool:
    """Only headers that every unit includes anyway are precompiled, so no missing include is hidden."""
    compiler = (CLANG, *group[0].flags, "-w")
    with tempfile.TemporaryDirectory() as scratch:
        shortcut: tuple[str, ...] = ()
        if len(group) > 1:
            common = [
                name
                for name in group[0].inputs
                if is_own_header(name) and all(name in u.inputs for u in group)
            ]
            header = Path(scratch, "common.hpp")
            header.write_text("".join(f'#include "{name}"\n' for name in common))
            run(*compiler, "-fpch-instantiate-templates", str(header), "-o", f"{header}.pch")
            shortcut = ("-include-pch", f"{header}.pch")
        verdicts = []
        for unit in group:
            result = run(*compiler, *shortcut, "-fsyntax-only", unit.file)
            if (
                result.returncode != 0 and shortcut
            ):  # A source may have to define a macro before its includes.
                result = run(*compiler, "-fsyntax-only", unit.file)
            verdicts.append(judge(unit, result))
    return all(verdicts)


def check_alone(build: Path, cache: Path, pool: ThreadPoolExecutor) -> bool:
    united = [unit for unit in compiled_units(build) if "/Unity/" in unit.file]
    units = list(
        {source: Unit(source, unit.flags) for unit in united for source in sources_of(unit)}.values()
    )
    left = without_passed(units, [run(CLANG, "--version").stdout] * len(units), cache)
    return all(list(pool.map(compile_group, sorted(groups_of(left), key=len, reverse=True))))


def main() -> int:
    checks = {"tidy": check_tidy, "alone": check_alone}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("build", type=Path)
    parser.add_argument("cache", type=Path)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if checks[arguments.check](arguments.build.resolve(), arguments.cache, pool) else 1


if __name__ == "__main__":
    sys.exit(main())
