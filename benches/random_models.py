"""Models with random weights in published shapes, and a tokenizer and problems for them. Nothing is downloaded."""

import json
import random
from collections.abc import Mapping
from itertools import chain, islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import Qwen2Config, Qwen2ForCausalLM

# Qwen2.5-Math-1.5B's.
POLICY_SHAPE: dict[str, Any] = {
    "architectures": ["Qwen2ForCausalLM"],
    "num_hidden_layers": 28,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "vocab_size": 151936,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": True,
    "eos_token_id": 256,
}
# The body of Qwen2.5-Math-PRM-7B.
PRM_SHAPE: dict[str, Any] = {
    **POLICY_SHAPE,
    "architectures": ["Qwen2ForTokenClassification"],
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "tie_word_embeddings": False,
}
END = "<|endoftext|>"
# How a byte-level tokenizer writes a space.
SPACE = "Ġ"


def write_model(
    folder: Path, shape: Mapping[str, object], kind: type = Qwen2ForCausalLM, device: str = "cpu"
) -> int:
    """Writes a config, and bf16 weights that are drawn on `device`. Returns the number of weights."""
    config = Qwen2Config.from_dict(dict(shape))
    with torch.device("meta"):
        parameters = kind(config).named_parameters()

    def draw(name: str, like: torch.Tensor) -> torch.Tensor:
        weight = torch.ones(like.shape, device=device)
        return (weight if "norm" in name else weight.uniform_(-0.03, 0.03)).bfloat16().cpu()

    weights = {name: draw(name, parameter) for name, parameter in parameters}
    config.save_pretrained(folder)
    save_file(weights, folder / "model.safetensors")
    return sum(weight.numel() for weight in weights.values())


def words(vocab_size: int) -> list[str]:
    """a to z, aa to zz and so on, as many as fit in the vocabulary after the bytes and the end token."""
    spellings = chain.from_iterable(product(ascii_lowercase, repeat=length) for length in range(1, 5))
    return ["".join(letters) for letters in islice(spellings, vocab_size - 257)]


def write_tokenizer(folder: Path, vocab_size: int) -> None:
    """A byte-level BPE in which each of `words` is a token, with its leading space.

    Random tokens therefore decode to a text of as many tokens, and a PRM has the whole of a rollout to read.
    """
    known = words(vocab_size)
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), END, *(SPACE + word for word in known)]
    merges = [(SPACE + word[:-1], word[-1]) for word in known]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "Qwen2Tokenizer",
        "eos_token": END,
        "pad_token": END,
        "chat_template": "{% for message in messages %}{{ message.content + '\\n' }}{% endfor %}",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def write_problems(path: Path, vocab_size: int) -> None:
    """Problems of 30 to 90 random words, which is about as many tokens as GSM8K's have."""
    rng, known = random.Random(0), words(vocab_size)
    questions = (" ".join(rng.choices(known, k=rng.randint(30, 90))) for _ in range(256))
    path.write_text("".join(json.dumps({"question": text, "answer": "1"}) + "\n" for text in questions))
