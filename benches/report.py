"""Times `progrs report` on a made-up study, by default of 100 runs of 1,000 steps.

Run it after `cargo build --release`. Each run has every monitor, evaluations of 500 problems every 50 steps,
and groups of 8 rollouts. It prints the command's CPU time and peak memory, and the size of the page.
"""

import argparse
import json
import math
import os
import random
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Line = dict[str, Any]
SHARES = (
    "accuracy cut_off entropy process_right process_wrong wrong_positive length_correlation inversions "
    "process_inversions no_signal loss grad_norm clip_fraction kl sampler_gap step_seconds sample_seconds "
    "reward_seconds gradient_seconds optimizer_seconds"
).split()


def write_log(path: Path, lines: Iterable[Line]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def write_run(folder: Path, arm: int, steps: int, rng: random.Random) -> None:
    pace = (2 + arm % 5 / 2) * rng.uniform(0.9, 1.1)

    def level(step: int) -> float:
        return 0.8 - 0.6 * math.exp(-pace * step / steps)

    def metrics(step: int) -> Line:
        line = {key: level(step) + rng.uniform(-0.1, 0.1) for key in SHARES}
        line |= {key: rng.uniform(200, 300) for key in ["mean_length", "length_right", "length_wrong"]}
        return {"step": step, "rollouts": 256, "sampled_tokens": 64_000, **line}

    def evaluation(step: int) -> Line:
        chance = level(step)
        shares = [float(rng.random() < chance) for _ in range(500)]
        return {"step": step, "benchmark": "math500", "pass_at_1": sum(shares) / 500, "by_problem": shares}

    def group(step: int) -> Line:
        return {
            "step": step,
            "problem": "Find the least positive integer that leaves 2 when divided by 3, 5 and 7.",
            "answer": "107",
            "completions": ["\n\n".join(["So it is 2 more than a multiple of 105. " * 3] * 8)] * 8,
            "verdicts": ["correct", "wrong"] * 4,
            "scores": [[rng.random() for _ in range(8)] for _ in range(8)],
            "trained": True,
        } | {key: [rng.random() for _ in range(8)] for key in ["process", "centered", "advantages"]}

    folder.mkdir(parents=True)
    manifest = {
        "format": "progrs-run",
        "format_version": 1,
        "progrs_version": "0.1.0",
        "folder": str(folder),
        "inputs": {"benchmark math500": "0"},
        "finished": {"step": steps, "logs": {}, "extended": False},
        "config": {"train": {"steps": steps}, "reward": {"lambda_prm": arm / 8, "step_separator": "\n\n"}},
    }
    write_log(folder / "manifest.json", [manifest])
    write_log(folder / "metrics.jsonl", map(metrics, range(1, steps + 1)))
    write_log(folder / "eval.jsonl", map(evaluation, [*range(0, steps, 50), steps]))
    # A report reads only the two ends of this log, so its middle is left out.
    write_log(folder / "rollouts.jsonl", map(group, [1] * 16 + [steps] * 16))


def write_study(folder: Path, arms: int, seeds: int, steps: int) -> None:
    rng = random.Random(0)
    for arm in range(arms):
        for seed in range(seeds):
            write_run(folder / "runs" / f"arm-{arm}" / f"seed-{seed}", arm, steps, rng)
    listed = [{"name": f"arm {arm}", "folder": f"arm-{arm}"} for arm in range(arms)]
    index = {"format": 1, "name": "made up", "baseline": "arm 0", "seeds": list(range(seeds)), "arms": listed}
    write_log(folder / "study.json", [index])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the study and its report")
    parser.add_argument("--progrs", default=Path(__file__).parent.parent / "target/release/progrs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.out or Path(scratch)
        write_study(folder, args.arms, args.seeds, args.steps)
        process = subprocess.Popen([args.progrs, "report", folder], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit("progrs report failed")
        seconds, page = usage.ru_utime + usage.ru_stime, (folder / "report.html").stat().st_size
        print(f"{seconds:.2f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB, a page of {page / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
