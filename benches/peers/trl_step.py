"""Times TRL's GRPO step and prints one JSON line.

The prompts come in file order, every rollout has exactly `--tokens` tokens, and rewards are random, so
that every token is trained.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}."


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class StepClock(TrainerCallback):
    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.start = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.start = now()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds.append(now() - self.start)


def coin(completions: list[Any], **_: Any) -> list[float]:
    return [random.random() for _ in completions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--problems", type=Path, required=True)
    for count in ("prompts", "group", "tokens", "steps", "lora"):
        parser.add_argument(f"--{count}", type=int, required=True)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()

    with args.problems.open() as lines:
        questions = [json.loads(line)["question"] for line in islice(lines, args.prompts * args.steps)]
    chats = [
        {"prompt": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]}
        for question in questions
    ]
    lora = (
        LoraConfig(r=args.lora, lora_alpha=2 * args.lora, target_modules="all-linear") if args.lora else None
    )
    clock = StepClock()
    with tempfile.TemporaryDirectory() as out, redirect_stdout(sys.stderr):
        config = GRPOConfig(
            output_dir=out,
            use_cpu=args.device == "cpu",
            bf16=args.dtype == "bfloat16",
            model_init_kwargs={"dtype": args.dtype},
            per_device_train_batch_size=args.group,
            gradient_accumulation_steps=args.prompts,
            gradient_checkpointing=False,
            num_generations=args.group,
            max_completion_length=args.tokens,
            generation_kwargs={"min_new_tokens": args.tokens},
            max_steps=args.steps,
            shuffle_dataset=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        GRPOTrainer(
            args.model, coin, config, Dataset.from_list(chats), peft_config=lora, callbacks=[clock]
        ).train()
    print(json.dumps({"step_seconds": clock.seconds}))


if __name__ == "__main__":
    main()
