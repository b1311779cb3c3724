"""Takes one LoRA step on a random model of Qwen2.5-Math-1.5B's shape, and prints its peak memory.

The tokenizer is SmolLM2's, whose ids all fit. The weights take 3 GB in the temporary folder.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file
from step import PROGRS, Bench, Workload
from transformers import AutoTokenizer, Qwen2Config, Qwen2ForCausalLM

SHAPE = {
    "architectures": ["Qwen2ForCausalLM"],
    "num_hidden_layers": 28,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "vocab_size": 151936,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": True,
}


def write_model(
    folder: Path, shape: Mapping[str, object], tokenizer: str, kind: type = Qwen2ForCausalLM
) -> int:
    """Returns the number of weights."""
    config = Qwen2Config.from_dict(dict(shape))
    with torch.device("meta"):
        parameters = kind(config).named_parameters()
    weights = {
        name: (
            torch.ones(p.shape) if "norm" in name else torch.empty(p.shape).uniform_(-0.03, 0.03)
        ).bfloat16()
        for name, p in parameters
    }
    config.save_pretrained(folder)
    save_file(weights, folder / "model.safetensors")
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return sum(weight.numel() for weight in weights.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="GSM8K's training set, as JSON Lines")
    parser.add_argument("--group", type=int, default=2)
    parser.add_argument("--progrs", type=Path, default=PROGRS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as model:
        write_model(Path(model), SHAPE, Workload.model)
        workload = Workload(model, prompts=1, group=args.group, tokens=1024, lora=16, steps=1)
        (step,), memory = Bench(args.progrs, args.problems.resolve()).our_steps(workload)
    print(json.dumps({"peak_gib": memory, **step}))


if __name__ == "__main__":
    main()
