#!/usr/bin/env python3
"""Measures `progrs verify` beside Math-Verify. Needs Linux, and `pip install math-verify`.

speed   the rate of each on one core, and ours on every core
python  the rate of `progrs.verify`, called row by row, in CPU time; needs `pip install ./plugins/python`
errors  the errors of each, on the rows where they disagree, by the model-labelled verdicts in verify_labels.json
limits  our slowest and largest run over the hostile responses of the test suite, at sizes up to 1 MB
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).resolve().parent.parent
HOSTILE = ROOT / "progrs-core/src/verifiers/math/tests/hostile.txt"
LABELS = Path(__file__).with_name("verify_labels.json")
FILES = ["math500_llama8b.jsonl", "olympiad_qwen7b.jsonl"]
MODES: list[Literal["strict", "lenient"]] = ["strict", "lenient"]
CORES = sorted(os.sched_getaffinity(0))


def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def math_verify(path: Path, clock: Callable[[], float] = time.perf_counter) -> tuple[list[bool], float]:
    """Math-Verify's verdicts, and the seconds that they take without start-up or reading."""
    from math_verify import parse, verify  # type: ignore[import-untyped]

    logging.disable(logging.CRITICAL)
    rows = read_rows(path)
    verdicts = []
    start = clock()
    for row in rows:
        gold = row["gold"] if "\\boxed" in row["gold"] else "\\boxed{" + row["gold"].replace("$", "") + "}"
        verdicts.append(bool(verify(parse(gold), parse(row["response"]))))
    return verdicts, clock() - start


def command(progrs: str, path: Path, mode: str) -> list[str]:
    return [progrs, "verify", str(path), "--set", f"reward.verifier.extract={mode}"]


def seconds(arguments: list[str], runs: int) -> float:
    """The median wall time of the whole process."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def speed(progrs: str, data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        speed_in(Path(folder), progrs, data)


def speed_in(folder: Path, progrs: str, data: Path) -> None:
    """Our rows have their problems, which the solutions go through in order."""
    path, problems = folder / FILES[0], cycle(read_rows(data / "problems/math500.jsonl"))
    rows = [{**row, "problem": next(problems)["problem"]} for row in read_rows(data / "verifier" / FILES[0])]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    os.sched_setaffinity(0, CORES[:1])
    verdicts, theirs = math_verify(path)
    print(f"Math-Verify, 1 core: {len(verdicts) / theirs:,.0f} rows/s")
    for mode in MODES:
        ours = seconds(command(progrs, path, mode), runs=15)
        print(
            f"progrs ({mode}), 1 core: {len(verdicts) / ours:,.0f} rows/s, {theirs / ours:.0f} times as many"
        )
    copies, longer = 20, folder / "copies.jsonl"
    longer.write_bytes(path.read_bytes() * copies)
    for count in sorted({1, len(CORES)}):
        os.sched_setaffinity(0, CORES[:count])
        rate = copies * len(verdicts) / seconds(command(progrs, longer, "strict"), runs=5)
        print(f"progrs (strict), {copies} copies, {count} of {len(CORES)} cores: {rate:,.0f} rows/s")


def python(_: str, data: Path) -> None:
    from progrs import verify

    path = data / "verifier" / FILES[0]
    verdicts, theirs = math_verify(path, time.process_time)
    print(f"Math-Verify: {len(verdicts) / theirs:,.0f} rows/s")
    for mode in MODES:
        times = []
        for _run in range(9):
            # Read anew, as Python keeps the UTF-8 of a string that has been passed once.
            rows, start = read_rows(path), time.process_time()
            for row in rows:
                verify(row["gold"], row["response"], extract=mode)
            times.append(time.process_time() - start)
        ours = statistics.median(times)
        print(f"progrs.verify ({mode}): {len(rows) / ours:,.0f} rows/s, {theirs / ours:.0f} times as many")


def errors(progrs: str, data: Path) -> None:
    for name in FILES:
        path = data / "verifier" / name
        labels = json.loads(LABELS.read_text())[name]
        truth = {row: verdict == "correct" for verdict in ("correct", "wrong") for row in labels[verdict]}
        graders = {"Math-Verify": math_verify(path)[0]}
        for mode in MODES:
            lines = subprocess.run(
                command(progrs, path, mode), capture_output=True, check=True
            ).stdout.splitlines()
            graders[f"progrs ({mode})"] = [json.loads(line)["verdict"] == "correct" for line in lines]
        disputed = [
            row
            for row, verdicts in enumerate(zip(*graders.values(), strict=True), 1)
            if len(set(verdicts)) > 1
        ]
        print(
            f"{name}: {len(disputed)} disputed rows; without a label: {[row for row in disputed if row not in truth]}"
        )
        for grader, verdicts in graders.items():
            wrong = [
                verdicts[row - 1] for row in disputed if row in truth and verdicts[row - 1] != truth[row]
            ]
            print(f"  {grader}: {wrong.count(True)} false accepts, {wrong.count(False)} false rejects")


def hostile_rows() -> Iterator[tuple[str, dict[str, str]]]:
    for line in HOSTILE.read_text(encoding="utf-8").split("\n"):
        if line and not line.startswith("# "):
            gold, start, *repeated, end = line.split("¦")
            for size in (1, 1000, 8000, 32_000, 1_000_000):
                times = max(1, size // len("".join(repeated).encode()))
                response = start + "".join(piece * times for piece in repeated) + end
                yield f"{line} at {size} bytes", {"gold": gold, "response": response}


def limits(progrs: str) -> None:
    os.sched_setaffinity(0, CORES[:1])
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "row.jsonl"
        for name, row in hostile_rows():
            path.write_text(json.dumps(row, ensure_ascii=False), encoding="utf-8")
            start = time.perf_counter()
            child = subprocess.Popen(
                command(progrs, path, "lenient"), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status != 0:
                raise SystemExit(f"progrs failed on {name}")
            runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024, name))
    slowest, largest = max(runs), max(runs, key=lambda run: run[1])
    print(f"{len(runs)} inputs, each in a process of its own")
    print(f"slowest: {slowest[0] * 1000:.0f} ms, {slowest[2]}")
    print(f"largest: {largest[1]:.0f} MiB, {largest[2]}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["speed", "python", "errors", "limits"])
    parser.add_argument("--progrs", default=str(ROOT / "target/release/progrs"), help="the binary")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("PROGRS_DATA"), help="default: $PROGRS_DATA"
    )
    arguments = parser.parse_args()
    if arguments.measure == "limits":
        limits(arguments.progrs)
    elif arguments.data is None:
        parser.error("give --data, or set PROGRS_DATA")
    else:
        measure = {"speed": speed, "python": python, "errors": errors}[arguments.measure]
        measure(arguments.progrs, arguments.data)


if __name__ == "__main__":
    main()
