"""Times transformers' batched greedy `generate` on the start of a problem file and prints one JSON line."""

import argparse
import json
import time
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--problems", type=Path, required=True)
    for count in ("prompts", "batch", "tokens"):
        parser.add_argument(f"--{count}", type=int, required=True)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], required=True)
    args = parser.parse_args()

    with args.problems.open() as lines:
        questions = [json.loads(line)["question"] for line in islice(lines, args.prompts)]
    chats = [[{"role": "system", "content": SYSTEM}, {"role": "user", "content": q}] for q in questions]
    tokenizer: Any = AutoTokenizer.from_pretrained(args.model, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=args.dtype)

    start, tokens = time.perf_counter(), 0
    for first in range(0, len(chats), args.batch):
        inputs = tokenizer.apply_chat_template(
            chats[first : first + args.batch], add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        output = model.generate(**inputs, do_sample=False, max_new_tokens=args.tokens)
        for row in output[:, inputs["input_ids"].shape[1] :].tolist():
            tokens += row.index(tokenizer.eos_token_id) + 1 if tokenizer.eos_token_id in row else len(row)
    print(json.dumps({"seconds": time.perf_counter() - start, "tokens": tokens}))


if __name__ == "__main__":
    main()
