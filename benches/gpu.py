"""Measures training on a GPU with random weights, and prints a JSON line for each measurement.

`learn` teaches a tiny model to write a letter. `step` times our step and TRL's on a model of
Qwen2.5-Math-1.5B's shape. `fit` takes steps with a PRM of the 7B shape beside it, and gives the peak memory.
Run it on an idle card, after `cargo build --release --features cuda`. The temporary folder needs 50 GB.
"""

import argparse
import json
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean

import torch
from large_model import SHAPE, write_model
from step import BENCHES, PROGRS, Bench, Workload
from transformers import Qwen2ForTokenClassification

PRM_SHAPE = {
    **SHAPE,
    "architectures": ["Qwen2ForTokenClassification"],
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "tie_word_embeddings": False,
}
TINY = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 320,
}
TINY_TOKENIZER = str(BENCHES.parent / "tests/fixtures/models/qwen2")
# What docs/gpu.md recommends for a card of 80 GB.
SETTINGS = {
    "rollout.batch_size": 64,
    "train.micro_batch_tokens": 8192,
    "train.activation_gib": 20,
}
TARGETS = {"accuracy": 0.9, "ratio": 3.0, "gigabytes": 80.0}

Result = dict[str, float | bool]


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


@dataclass(frozen=True)
class Suite:
    bench: Bench
    folder: Path
    args: argparse.Namespace

    def workload(self, tokens: int) -> tuple[Workload, int]:
        """The policy's workload, and its number of weights."""
        shape = {**SHAPE, **TINY} if self.args.dry_run else SHAPE
        weights = write_model(self.folder / "policy", shape, self.args.tokenizer)
        workload = Workload(str(self.folder / "policy"), prompts=8, group=8, tokens=tokens, steps=4)
        return replace(workload, prompts=1, tokens=16, steps=2) if self.args.dry_run else workload, weights

    def learn(self) -> Result:
        write_model(self.folder / "tiny", {**SHAPE, **TINY}, TINY_TOKENIZER)
        (self.folder / "letter.jsonl").write_text('{"problem": "Say e.", "answer": "e"}\n')
        settings = {
            "data.train": str(self.folder / "letter.jsonl"),
            "prompt.system": "",
            "reward.lambda_prm": 0,
            "reward.verifier.type": "regex",
            "reward.verifier.pattern": "e",
            "train.learning_rate": 3e-3,
        }
        workload = Workload(str(self.folder / "tiny"), prompts=4, group=8, tokens=12, steps=30)
        accuracy = [step["accuracy"] for step in self.bench.train(workload, settings)[0]]
        before, after = accuracy[0], mean(accuracy[-5:])
        return {"accuracy_before": before, "accuracy_after": after, "met": after >= TARGETS["accuracy"]}

    def step(self) -> Result:
        """Both sides leave out their first step, which loads kernels and allocates memory."""
        workload, weights = self.workload(1024)
        dtype = "float32" if self.args.dry_run else "bfloat16"
        peer, _ = self.bench.peer(
            "trl_step.py", {**asdict(workload), "dtype": dtype, "device": self.bench.device}
        )
        theirs = mean(json.loads(peer)["step_seconds"][1:])
        steps, _ = self.bench.our_steps(workload, SETTINGS)
        ours, sample, gradient, optimizer = (
            mean(step[f"{phase}_seconds"] for step in steps[1:])
            for phase in ("step", "sample", "gradient", "optimizer")
        )
        # A token's step must read every weight, and on average half of each rollout's keys and values.
        config = json.loads((self.folder / "policy/config.json").read_text())
        kv_width = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
        tokens = workload.prompts * workload.group * workload.tokens
        read = 2 * (weights + tokens * config["num_hidden_layers"] * kv_width)
        return {
            "trl_seconds": theirs,
            "seconds": ours,
            "ratio": theirs / ours,
            "decode_ms_per_token": 1e3 * sample / workload.tokens,
            "bandwidth_limit_ms_per_token": 1e3 * read / (self.args.bandwidth * 1e12),
            "training_share_of_bf16_rate": 6
            * weights
            * tokens
            / (gradient + optimizer)
            / (self.args.tflops * 1e12),
            "met": theirs / ours >= TARGETS["ratio"],
        }

    def fit(self) -> Result:
        shape = {**PRM_SHAPE, **TINY} if self.args.dry_run else PRM_SHAPE
        write_model(self.folder / "prm", shape, self.args.tokenizer, Qwen2ForTokenClassification)
        workload = replace(self.workload(3072)[0], steps=2)
        settings = {
            **SETTINGS,
            "reward.scorer.type": "prm",
            "reward.scorer.model": str(self.folder / "prm"),
            "reward.scorer.device": self.bench.device,
            "reward.scorer.batch_tokens": 8192,
        }
        samples = [0]
        with nullcontext() if self.args.dry_run else watch_memory(samples):
            steps, _ = self.bench.our_steps(workload, settings)
        gigabytes = max(samples) / 1e9
        return {
            "peak_gigabytes": gigabytes,
            "seconds": steps[-1]["step_seconds"],
            "prm_seconds": steps[-1]["reward_seconds"],
            "met": gigabytes <= TARGETS["gigabytes"],
        }


def main() -> None:
    names = ["learn", "step", "fit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="GSM8K's training set, as JSON Lines")
    parser.add_argument("--bandwidth", type=float, required=True, help="the card's, in TB/s")
    parser.add_argument("--tflops", type=float, required=True, help="the card's dense bf16 rate")
    parser.add_argument("--tokenizer", default="Qwen/Qwen2.5-Math-1.5B", help="a hub name or a folder")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--progrs", type=Path, default=PROGRS)
    parser.add_argument("--dry-run", action="store_true", help="try this script with tiny models on the CPU")
    args = parser.parse_args()
    if args.dry_run:
        args.tokenizer = TINY_TOKENIZER
    elif not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU; --dry-run needs none")
    card = "none: a dry run" if args.dry_run else torch.cuda.get_device_name()
    bench = Bench(args.progrs, args.problems.resolve(), "cpu" if args.dry_run else "cuda")
    torch.manual_seed(0)
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            result = getattr(Suite(bench, Path(folder), args), name)()
        if args.dry_run:
            del result["met"]
        print(json.dumps({"measurement": name, "card": card, **result}), flush=True)


if __name__ == "__main__":
    main()
