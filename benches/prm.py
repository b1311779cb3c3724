"""Times the `prm` scorer against a batched transformers forward pass over the same rollouts, side by side.

Run it on an idle machine, after `cargo build --release`. The PRM is a language model under a random head of
two classes. Both sides have loaded it and scored once before they are timed, and both tokenise. transformers
takes the rollouts sorted by length, in padded batches of a group's size. progrs is `progrs score` behind a
pipe, so its time includes checking the answers and computing the advantages.
"""

import argparse
import json
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, PreTrainedTokenizerFast

Scores = list[list[float]]


@dataclass(frozen=True)
class Group:
    problem: str
    solutions: list[list[str]]


WARM_UP = [Group("What is 2 + 3 + 4?", [["2 + 3 = 5", "5 + 4 = 9"], ["2 + 3 = 6"]])]
# Steps are cut beforehand, and joined by this for `progrs score`.
JOINT = "\x1e"


def read_groups(path: Path, separator: str, count: int) -> list[Group]:
    """Groups from all over a run, as its rollouts grow more alike with training."""
    rows = [json.loads(line) for line in path.read_text().split("\n") if line]

    def steps(completion: str) -> list[str]:
        return [step.strip() for step in completion.split(separator) if step.strip()]

    chosen = rows[:: max(1, len(rows) // count)][:count]
    return [Group(row["problem"], [steps(text) for text in row["completions"]]) for row in chosen]


class Transformers:
    def __init__(self, folder: str, dtype: str) -> None:
        self.dtype = dtype
        self.model: Any = AutoModelForTokenClassification.from_pretrained(folder, dtype=dtype)
        self.tokenizer: Any = PreTrainedTokenizerFast.from_pretrained(folder)
        self.score(WARM_UP)

    def encode(self, problem: str, steps: list[str]) -> tuple[list[int], list[int]]:
        start, newline, *pieces = self.tokenizer([problem, "\n", *steps], add_special_tokens=False).input_ids
        ids, marks = [self.tokenizer.bos_token_id, *start], []
        for piece in pieces:
            ids += piece + newline
            marks.append(len(ids) - 1)
        return ids, marks

    @torch.inference_mode()
    def score(self, groups: list[Group]) -> Scores:
        encoded = [self.encode(group.problem, steps) for group in groups for steps in group.solutions]
        order = sorted(range(len(encoded)), key=lambda index: len(encoded[index][0]))
        size = len(groups[0].solutions)
        scores: Scores = [[] for _ in encoded]
        for batch in (order[first : first + size] for first in range(0, len(order), size)):
            # Padding on the right needs no mask, and attention is faster without one.
            ids = torch.nn.utils.rnn.pad_sequence(
                [torch.tensor(encoded[i][0]) for i in batch], batch_first=True
            )
            right = self.model(ids, use_cache=False).logits.float().softmax(-1)[..., 1]
            for row, index in enumerate(batch):
                scores[index] = right[row, encoded[index][1]].tolist()
        return scores


class Progrs:
    def __init__(self, binary: Path, folder: str) -> None:
        settings = {"scorer.type": "prm", "scorer.model": folder, "step_separator": JOINT}
        sets = [f"--set=reward.{key}={json.dumps(value)}" for key, value in settings.items()]
        self.child = subprocess.Popen(
            [binary, "score", "-", *sets], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.score(WARM_UP)

    def score(self, groups: list[Group]) -> Scores:
        assert self.child.stdin and self.child.stdout
        rows = [
            {"problem": group.problem, "answer": "0", "completions": [JOINT.join(s) for s in group.solutions]}
            for group in groups
        ]
        # Many rows would fill both pipes if nothing were read until all were written.
        text = "\n".join(map(json.dumps, rows))
        Thread(target=print, args=[text], kwargs={"file": self.child.stdin, "flush": True}).start()
        return [scores for _ in rows for scores in json.loads(self.child.stdout.readline())["scores"]]


def timed(score: Callable[[list[Group]], Scores], groups: list[Group]) -> tuple[float, Scores]:
    start = time.perf_counter()
    scores = score(groups)
    return time.perf_counter() - start, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="run folders, whose rollouts.jsonl are scored")
    parser.add_argument("--groups", type=int, default=4, help="how many of each run's")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--progrs", type=Path, default=Path(__file__).parents[1] / "target/release/progrs")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        AutoModelForTokenClassification.from_pretrained(args.model, num_labels=2).save_pretrained(folder)
        PreTrainedTokenizerFast.from_pretrained(args.model).save_pretrained(folder)
        peers = [Transformers(folder, dtype) for dtype in ("float32", "bfloat16")]
        peer = min(peers, key=lambda peer: timed(peer.score, WARM_UP * 2)[0])
        ours = Progrs(args.progrs, folder)

    print(f"| Run | Rollouts | Tokens | transformers, {peer.dtype} | progrs | Ratio | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    for run in args.runs:
        separator = tomllib.loads((run / "config.toml").read_text())["reward"]["step_separator"]
        groups = read_groups(run / "rollouts.jsonl", separator, args.groups)
        (their_time, theirs), (our_time, scores) = timed(peer.score, groups), timed(ours.score, groups)
        pairs = [pair for both in zip(scores, theirs, strict=True) for pair in zip(*both, strict=True)]
        tokens = sum(len(peer.encode(group.problem, s)[0]) for group in groups for s in group.solutions)
        print(
            f"| {run.name} | {len(scores)} | {tokens} | {their_time:.2f} s | {our_time:.2f} s "
            f"| {their_time / our_time:.2f}× | {max(abs(a - b) for a, b in pairs):.0e} |",
            flush=True,
        )
    ours.child.communicate()


if __name__ == "__main__":
    main()
