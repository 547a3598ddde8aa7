"""Runs each test that docs/limits.md names in a process of its own, under a cap on memory and time."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Cap(NamedTuple):
    mib: int = 1024
    seconds: int = 300
    # A test that mostly waits takes no turn at the processors.
    waits: bool = False


# The tests that differ from the rest. docs/limits.md states their caps.
CAPS = {
    "full_large_bodies": Cap(mib=3072),
    "full_browser_limits": Cap(mib=3072),
    "full_a_git_command": Cap(seconds=780, waits=True),
    "full_a_slow_client": Cap(waits=True),
    "full_a_silent": Cap(waits=True),
}


class Test(NamedTuple):
    name: str
    program: str
    crate: Path

    def has(self, start: str) -> bool:
        return f"::{start}" in f"::{self.name}"

    @property
    def cap(self) -> Cap:
        return next((cap for start, cap in CAPS.items() if self.has(start)), Cap())


def named() -> list[str]:
    rows = re.findall(r"^\|.*\|.*\|.*\|(.*)\|$", Path("docs/limits.md").read_text(), re.MULTILINE)
    cells = [cell.strip() for cell in rows if cell.strip() not in ("Test", "---")]
    if odd := [cell for cell in cells if not re.fullmatch(r"`[\w:]+`(, `[\w:]+`)*", cell)]:
        sys.exit(f"These cells are not lists of tests: {odd}")
    return ["bounds::fields", *re.findall(r"[\w:]+", " ".join(cells))]


def built() -> list[Test]:
    cargo = os.environ.get("CARGO", "cargo")
    build = [cargo, "test", "--locked", "--no-run", "--message-format=json-render-diagnostics"]
    tests = []
    for message in map(json.loads, subprocess.check_output(build).splitlines()):
        if (program := message.get("executable")) and message["profile"]["test"]:
            names = re.findall(r"^(.+): test$", subprocess.check_output([program, "--list"], text=True), re.MULTILINE)
            tests += [Test(name, program, Path(message["manifest_path"]).parent) for name in names]
    return tests


def passes(test: Test) -> bool:
    cap, began = test.cap, time.monotonic()
    # The hard limit too, or a sandbox would raise its own to `memory_mb`.
    command = ["prlimit", f"--data={cap.mib << 20}", test.program, "--include-ignored", "--exact", test.name]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(
            command, cwd=test.crate, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        with suppress(subprocess.TimeoutExpired):
            child.wait(cap.seconds)
        # A test that runs out of memory or time leaves its servers behind.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        log.seek(0)
        said = log.read()
    passed = child.wait() == 0 and " 1 passed;" in said
    line = f"{time.monotonic() - began:3.0f} of {cap.seconds} s  {cap.mib} MiB  {test.name}"
    print(f"ok     {line}\n" if passed else f"FAILED {line}\n{said}\n", end="", flush=True)
    return passed


def main() -> None:
    starts, tests = sys.argv[1:] or named(), built()
    if unknown := [start for start in [*starts, *CAPS] if not any(test.has(start) for test in tests)]:
        sys.exit(f"No test's name starts with: {', '.join(unknown)}")
    # The long ones go first, so that none is left to run alone at the end.
    chosen = sorted((test for test in tests if any(map(test.has, starts))), key=lambda test: not test.has("full_"))
    with ThreadPoolExecutor(len(chosen)) as waiting, ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as working:
        runs = {test: (waiting if test.cap.waits else working).submit(passes, test) for test in chosen}
    failed = [test.name for test, run in runs.items() if not run.result()]
    print(f"{len(runs) - len(failed)} of {len(runs)} passed")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
