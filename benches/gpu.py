"""Checks and measures progrs on a GPU, within ten minutes and with no network, and writes one file of results.

Run it on an idle card, after `cargo build --release --features cuda`. A part that fails or runs out of time is
recorded, and the next one starts. The models take 19 GB in the temporary folder. docs/gpu.md describes the parts.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import chain_task
import random_models
import torch
from step import PROGRS, Bench, Workload, read_log, run
from transformers import Qwen2ForTokenClassification

# The parts in order, each with the most seconds that it may take. The whole has its own limit.
PARTS = {"card": 30, "selftest": 60, "step": 240, "fit": 150, "learn": 150, "memcheck": 120, "racecheck": 120}
TOTAL_SECONDS = 570
# What a dry run changes in the models' shapes.
TINY = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
}

Result = dict[str, Any]


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError(f"it was stopped after {seconds:.0f} s")

    if seconds <= 0:
        raise TimeoutError("the earlier parts left no time; run it with --only")
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def watch_memory(samples: list[int]) -> Iterator[None]:
    """Adds to `samples`, 20 times a second, the bytes of the card that were not in use at the start."""
    done, free = threading.Event(), torch.cuda.mem_get_info()[0]

    def watch() -> None:
        while not done.wait(0.05):
            samples.append(free - torch.cuda.mem_get_info()[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def phase_seconds(steps: list[Result]) -> dict[str, float]:
    """Means over all steps but the first, which loads kernels and allocates memory."""
    phases = ("step", "sample", "reward", "gradient", "optimizer")
    return {phase: mean(step[f"{phase}_seconds"] for step in steps[1:]) for phase in phases}


@dataclass(frozen=True)
class Visit:
    """Each of `PARTS` is a method. Its result has `met` if it has a target, and the targets are ours."""

    progrs: Path
    folder: Path
    dry_run: bool

    @property
    def device(self) -> str:
        return "cpu" if self.dry_run else "cuda"

    def write_model(self, name: str, shape: Result, **options: Any) -> int:
        shape = {**shape, **TINY} if self.dry_run else shape
        weights = random_models.write_model(self.folder / name, shape, device=self.device, **options)
        random_models.write_tokenizer(self.folder / name, shape["vocab_size"])
        torch.cuda.empty_cache()
        return weights

    @cached_property
    def policy_weights(self) -> int:
        """Writes the policy and its problems."""
        vocab_size = (TINY if self.dry_run else random_models.POLICY_SHAPE)["vocab_size"]
        random_models.write_problems(self.bench.problems, vocab_size)
        return self.write_model("policy", random_models.POLICY_SHAPE)

    @property
    def bench(self) -> Bench:
        return Bench(self.progrs, self.folder / "problems.jsonl", self.device, saves=False)

    def workload(self, tokens: int, steps: int) -> Workload:
        assert self.policy_weights
        workload = Workload(str(self.folder / "policy"), prompts=8, group=8, tokens=tokens, steps=steps)
        return replace(workload, prompts=1, tokens=16) if self.dry_run else workload

    @cached_property
    def ceilings(self) -> tuple[float, float]:
        """Bytes a second, read plus written, in a large copy; and operations a second in a large bf16 product."""
        size = 256 if self.dry_run else 8192
        source = torch.randn(8, size, size, device=self.device).bfloat16()
        target = torch.empty_like(source)

        def seconds(work: Any) -> float:
            work().sum().item()
            start = time.perf_counter()
            for _ in range(50):
                result = work()
            result.flatten()[0].item()
            return (time.perf_counter() - start) / 50

        bandwidth = 2 * source.nbytes / seconds(lambda: target.copy_(source))
        return bandwidth, 2 * size**3 / seconds(lambda: source[0] @ source[1].T)

    def card(self) -> Result:
        query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
        return {
            "card": "none: a dry run" if self.dry_run else run(query)[0].strip(),
            "copy_terabytes_per_second": self.ceilings[0] / 1e12,
            "bf16_teraflops": self.ceilings[1] / 1e12,
            "versions": {name: version(name) for name in ("torch", "transformers", "trl")},
        }

    def selftest(self, *wrapper: str) -> Result:
        printed, _ = run([*wrapper, self.progrs, "selftest", f"--device={self.device}"])
        return {"printed": printed.splitlines(), "met": True}

    def sanitize(self, tool: str) -> Result:
        wrapper = [] if self.dry_run else ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        printed = self.selftest(*wrapper)["printed"]
        return {"printed": [line for line in printed if not line.startswith("ok")], "met": True}

    def memcheck(self) -> Result:
        return self.sanitize("memcheck")

    def racecheck(self) -> Result:
        return self.sanitize("racecheck")

    def step(self) -> Result:
        workload = self.workload(tokens=1024, steps=3)
        ours = phase_seconds(self.bench.our_steps(workload)[0])
        dtype = "float32" if self.dry_run else "bfloat16"
        peer, _ = self.bench.peer("trl_step.py", {**asdict(workload), "dtype": dtype, "device": self.device})
        theirs = mean(json.loads(peer)["step_seconds"][1:])

        # Decoding a token must read every weight, and on average half of each rollout's keys and values.
        config = json.loads((self.folder / "policy/config.json").read_text())
        kv_width = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
        tokens = workload.prompts * workload.group * workload.tokens
        read = 2 * (self.policy_weights + tokens * config["num_hidden_layers"] * kv_width)
        decoding = ours["sample"] / workload.tokens
        training = 6 * self.policy_weights * tokens / (ours["gradient"] + ours["optimizer"])
        bandwidth, rate = self.ceilings
        return {
            "seconds": ours,
            "trl_seconds": theirs,
            "ratio": theirs / ours["step"],
            "decoding_ms_per_token": 1e3 * decoding,
            "decoding_share_of_bandwidth": read / decoding / bandwidth,
            "training_teraflops": training / 1e12,
            "training_share_of_bf16_rate": training / rate,
            "met": theirs / ours["step"] >= 3,
        }

    def fit(self) -> Result:
        workload = self.workload(tokens=3072, steps=2)
        self.write_model("prm", random_models.PRM_SHAPE, kind=Qwen2ForTokenClassification)
        scorer = {"type": "prm", "model": str(self.folder / "prm"), "device": self.device}
        settings = {f"reward.scorer.{key}": value for key, value in scorer.items()}
        samples = [0]
        with nullcontext() if self.dry_run else watch_memory(samples):
            steps, _ = self.bench.our_steps(workload, settings)
        gigabytes = max(samples) / 1e9
        return {"peak_gigabytes": gigabytes, "seconds": phase_seconds(steps), "met": gigabytes <= 80}

    def learn(self) -> Result:
        """Held-out accuracy before and after RL on the chain task, on the CPU and on the card, with the same seeds."""
        chain_task.write_problems(self.folder / "train.jsonl", 2000, seed=1)
        chain_task.write_problems(self.folder / "held_out.jsonl", 500, seed=2)
        if not (self.folder / "chain/tokenizer_config.json").exists():
            chain_task.write_start_model(self.folder / "chain", 5 if self.dry_run else 1200, self.device)
        settings = {
            "model.id": str(self.folder / "chain"),
            "prompt.chat": False,
            "prompt.template": "{problem}\n",
            "data.train": str(self.folder / "train.jsonl"),
            "rollout.prompts_per_step": 8,
            "rollout.min_new_tokens": 0,
            "rollout.max_new_tokens": 48,
            "reward.lambda_prm": 0,
            "train.steps": 2 if self.dry_run else 150,
            "train.checkpoint_every": 150,
            "train.learning_rate": 3e-4,
            "eval.benchmarks": [str(self.folder / "held_out.jsonl")],
            "eval.temperature": 1.0,
        }

        def accuracies(device: str, seed: int) -> list[float]:
            with tempfile.TemporaryDirectory() as out:
                run(replace(self.bench, device=device).ours("train", out, {**settings, "seed": seed}))
                return [mean(line["by_problem"]) for line in read_log(Path(out) / "eval.jsonl")]

        cpu, card = ([accuracies(device, seed) for seed in range(3)] for device in ("cpu", self.device))
        gaps = [ours[-1] - theirs[-1] for ours, theirs in zip(card, cpu, strict=True)]
        learnt = all(after - before > 0.3 for before, after in cpu + card)
        return {
            "cpu_before_and_after": cpu,
            "card_before_and_after": card,
            "mean_gap": mean(gaps),
            "gap_deviation": stdev(gaps),
            "met": learnt and abs(mean(gaps)) < 0.05,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results.json"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--progrs", type=Path, default=PROGRS)
    parser.add_argument("--folder", type=Path, help="keep the models here, and not in a temporary folder")
    parser.add_argument("--dry-run", action="store_true", help="try this script with tiny models on the CPU")
    args = parser.parse_args()
    if not args.dry_run and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU; --dry-run needs none")
    os.environ["HF_HUB_OFFLINE"] = "1"
    torch.manual_seed(0)

    deadline = time.monotonic() + TOTAL_SECONDS
    results: dict[str, Result] = {}
    with tempfile.TemporaryDirectory() as temporary:
        visit = Visit(args.progrs.resolve(), (args.folder or Path(temporary)).resolve(), args.dry_run)
        visit.folder.mkdir(parents=True, exist_ok=True)
        for name in args.only:
            start = time.monotonic()
            try:
                with time_limit(min(PARTS[name], deadline - start)):
                    result = getattr(visit, name)()
            except Exception:
                result = {"error": traceback.format_exc(limit=-2)}
            if args.dry_run:
                result.pop("met", None)
            results[name] = {**result, "part_seconds": round(time.monotonic() - start)}
            args.out.write_text(json.dumps(results, indent=2) + "\n")
            print(name, json.dumps(results[name]), flush=True)
            torch.cuda.empty_cache()
    failed = [name for name, result in results.items() if "error" in result or result.get("met") is False]
    print(f"The results are in {args.out}.")
    sys.exit(f"These parts failed or missed their targets: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
