"""Times the training step against TRL's, and `progrs eval` against transformers, side by side.

Run it on an idle machine, after `cargo build --release`. Each result is a row of a Markdown table. Step
times are means over all steps, the first included, and memory is the process's peak resident set.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

BENCHES = Path(__file__).resolve().parent
PROGRS = BENCHES.parent / "target/release/progrs"


@dataclass(frozen=True)
class Workload:
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    prompts: int = 4
    group: int = 8
    tokens: int = 128
    lora: int = 0
    steps: int = 3


WORKLOADS = {
    "reference": Workload(),
    "lora": Workload(lora=16),
    "360m": Workload(model="HuggingFaceTB/SmolLM2-360M-Instruct"),
    "small": Workload(prompts=1, group=4, tokens=32),
    "long": Workload(prompts=1, group=16, tokens=512),
}
# Tells which of TRL's dtypes is the faster here. Without bf16 instructions, bf16 is too slow for more.
PROBE = Workload(prompts=1, group=2, tokens=8, steps=2)
EVAL = {"prompts": 64, "batch": 32, "tokens": 256}


def run(command: Sequence[object], enough: Callable[[], bool] = lambda: False) -> tuple[str, float]:
    """The command's standard output, and its peak memory in GiB. It is killed once `enough` says so."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([str(part) for part in command], stdout=out, stderr=log)
        try:
            while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) and not enough():
                time.sleep(0.02)
        finally:
            os.kill(child.pid, signal.SIGKILL)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if child.returncode and not enough():
            printed = out.read()[-3000:] + log.read()[-3000:]
            raise RuntimeError(f"{command[0]} {command[1]} ended with {child.returncode}:\n{printed}")
        return out.read(), usage.ru_maxrss / 2**20


def read_log(path: Path) -> list[dict[str, Any]]:
    """The whole lines of a JSON Lines file that may still be growing."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@dataclass(frozen=True)
class Bench:
    progrs: Path
    problems: Path
    device: str = "cpu"
    # Whether a run goes on to write its checkpoint and model. No step's time includes that.
    saves: bool = True

    def peer(self, script: str, options: Mapping[str, object]) -> tuple[str, float]:
        flags = [f"--{key}={value}" for key, value in options.items()]
        return run([sys.executable, BENCHES / "peers" / script, "--problems", self.problems, *flags])

    def ours(self, command: str, out: str, settings: Mapping[str, object]) -> list[object]:
        """A command line."""
        sets = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        return [self.progrs, command, "bench/step", "--out", out, f"--set=model.device={self.device}", *sets]

    def trl_step(self, workload: Workload, dtype: str) -> tuple[float, float]:
        out, memory = self.peer("trl_step.py", {**asdict(workload), "dtype": dtype})
        return mean(json.loads(out)["step_seconds"]), memory

    def train(self, workload: Workload, more: Mapping[str, object]) -> tuple[list[dict[str, float]], float]:
        """Each step's metrics, and the peak memory."""
        settings = {
            "model.id": workload.model,
            "data.train": str(self.problems),
            "rollout.prompts_per_step": workload.prompts,
            "rollout.group_size": workload.group,
            "rollout.min_new_tokens": workload.tokens,
            "rollout.max_new_tokens": workload.tokens,
            "lora.rank": workload.lora,
            "train.steps": workload.steps,
            **more,
        }
        with tempfile.TemporaryDirectory() as out:
            metrics = Path(out) / "metrics.jsonl"
            _, memory = run(
                self.ours("train", out, settings),
                lambda: not self.saves and len(read_log(metrics)) == workload.steps,
            )
            return read_log(metrics), memory

    def our_steps(
        self, workload: Workload, more: Mapping[str, object] | None = None
    ) -> tuple[list[dict[str, float]], float]:
        """As `train`, for a workload in which every token must be trained."""
        steps, memory = self.train(workload, more or {})
        if any(
            step["trained_tokens"] != workload.prompts * workload.group * workload.tokens for step in steps
        ):
            raise RuntimeError(f"{workload}: not every token was trained")
        return steps, memory

    def step_row(self, name: str, workload: Workload, dtype: str) -> str:
        theirs, their_memory = self.trl_step(workload, dtype)
        steps, memory = self.our_steps(workload)
        ours, *phases = (
            mean(step[f"{p}_seconds"] for step in steps) for p in ("step", "sample", "gradient", "optimizer")
        )
        split = " + ".join(f"{seconds:.1f}" for seconds in phases)
        return f"| {name} | {theirs:.1f} s | {ours:.1f} s ({split}) | {theirs / ours:.2f}× | {their_memory:.1f} GiB | {memory:.1f} GiB |"

    def eval_row(self, dtype: str) -> str:
        """Ours is timed as a whole process, loading and grading included; theirs only while it generates."""
        peer, their_memory = self.peer(
            "transformers_generate.py", {**EVAL, "model": Workload.model, "dtype": dtype}
        )
        theirs = json.loads(peer)["tokens"] / json.loads(peer)["seconds"]
        settings = {
            "eval.benchmarks": [str(self.problems)],
            "eval.limit": EVAL["prompts"],
            "eval.max_new_tokens": EVAL["tokens"],
            "rollout.batch_size": EVAL["batch"],
        }
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            _, memory = run(self.ours("eval", out, settings))
            seconds = time.perf_counter() - start
            (result,) = json.loads((Path(out) / "results.json").read_text())["benchmarks"]
        ours = result["mean_tokens"] * result["problems"] / seconds
        return f"| eval | {theirs:.0f} tokens/s | {ours:.0f} tokens/s | {ours / theirs:.2f}× | {their_memory:.1f} GiB | {memory:.1f} GiB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="GSM8K's training set, as JSON Lines")
    parser.add_argument("--only", nargs="+", choices=[*WORKLOADS, "eval"], default=[*WORKLOADS, "eval"])
    parser.add_argument("--steps", type=int, default=Workload.steps)
    parser.add_argument(
        "--dtype", choices=["bfloat16", "float32"], help="the peers'; by default the faster here"
    )
    parser.add_argument("--progrs", type=Path, default=PROGRS)
    args = parser.parse_args()
    bench, dtype = Bench(args.progrs, args.problems.resolve()), args.dtype

    if dtype is None:
        probe = {dtype: bench.trl_step(PROBE, dtype)[0] for dtype in ("bfloat16", "float32")}
        dtype = min(probe, key=lambda dtype: probe[dtype])
        print(
            f"TRL's probe step takes {probe['bfloat16']:.1f} s in bfloat16 and {probe['float32']:.1f} s in float32.\n"
        )
    print(
        f"| Workload | Peer, {dtype} | progrs (sample + gradient + optimiser) | Ratio | Peer's memory | Ours |"
    )
    print("|---|---|---|---|---|---|", flush=True)
    for name in args.only:
        row = (
            bench.eval_row(dtype)
            if name == "eval"
            else bench.step_row(name, replace(WORKLOADS[name], steps=args.steps), dtype)
        )
        print(row, flush=True)


if __name__ == "__main__":
    main()
