"""Takes one LoRA step on a random model of Qwen2.5-Math-1.5B's shape, and prints its peak memory.

The tokenizer is SmolLM2's, whose ids all fit. The weights take 3 GB in the temporary folder.
"""

import argparse
import json
import tempfile
from pathlib import Path

from random_models import POLICY_SHAPE, write_model
from step import PROGRS, Bench, Workload
from transformers import AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="GSM8K's training set, as JSON Lines")
    parser.add_argument("--group", type=int, default=2)
    parser.add_argument("--progrs", type=Path, default=PROGRS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as model:
        write_model(Path(model), POLICY_SHAPE)
        AutoTokenizer.from_pretrained(Workload.model).save_pretrained(model)
        workload = Workload(model, prompts=1, group=args.group, tokens=1024, lora=16, steps=1)
        (step,), memory = Bench(args.progrs, args.problems.resolve()).our_steps(workload)
    print(json.dumps({"peak_gib": memory, **step}))


if __name__ == "__main__":
    main()
