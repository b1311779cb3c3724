"""A task that a tiny model learns by RL in seconds, for comparing one device's training with another's.

A problem is a number and eight operations modulo 17. Each line of a solution does the first operation and copies
the rest. The start model is taught by a teacher who is usually wrong about some of the operations, so RL has to find
the steps that are at fault.
"""

import json
import random
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM

MODULUS = 17
OPERATIONS = [f"{sign}{operand}" for sign in "+-*" for operand in range(1, 7)]
END, MARKER = "<end>", "#### "
TOKENS = [END, MARKER, "\n", *map(str, range(MODULUS)), *OPERATIONS]
# The teacher's wrong value for some pairs of a number and an operation.
Mistakes = dict[tuple[int, str], int]


def apply(value: int, operation: str) -> int:
    operand = int(operation[1:])
    return {"+": value + operand, "-": value - operand, "*": value * operand}[operation[0]] % MODULUS


def solve(rng: random.Random, length: int, mistakes: Mistakes) -> list[list[str]]:
    """The tokens of a new problem, and of each line of its solution."""
    value, operations = rng.randrange(MODULUS), rng.choices(OPERATIONS, k=length)
    lines = []
    for index, operation in enumerate(operations):
        lines.append([str(value), *operations[index:], "\n"])
        errs = (value, operation) in mistakes and rng.random() < 0.7
        value = mistakes[value, operation] if errs else apply(value, operation)
    return [*lines, [MARKER, str(value), END]]


def write_problems(path: Path, count: int, seed: int) -> None:
    rng = random.Random(seed)
    solutions = (solve(rng, 8, {}) for _ in range(count))
    rows = ({"problem": "".join(lines[0][:-1]), "answer": lines[-1][1]} for lines in solutions)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_start_model(folder: Path, batches: int, device: str) -> None:
    """Teaches a Llama of 0.34M weights: twice `batches` of right solutions, then `batches` of the teacher's."""
    rng = random.Random(0)
    torch.manual_seed(0)
    pairs = [(value, operation) for value in range(MODULUS) for operation in OPERATIONS]
    mistakes = {
        pair: (apply(*pair) + rng.randrange(1, MODULUS)) % MODULUS for pair in pairs if rng.random() < 0.3
    }
    config = LlamaConfig(
        vocab_size=len(TOKENS),
        hidden_size=96,
        intermediate_size=256,
        num_hidden_layers=3,
        num_attention_heads=4,
        max_position_embeddings=128,
        bos_token_id=None,
        eos_token_id=TOKENS.index(END),
    )
    model = LlamaForCausalLM(config).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, fused=True)
    ids = {token: index for index, token in enumerate(TOKENS)}
    for batch in range(3 * batches):
        teacher = mistakes if batch >= 2 * batches else {}
        length = rng.randint(2, 8)
        texts = [[ids[token] for line in solve(rng, length, teacher) for token in line] for _ in range(32)]
        inputs = torch.tensor(texts, device=device)
        labels = inputs.clone()
        labels[:, : length + 2] = -100
        model(inputs, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)

    tokenizer = Tokenizer(models.WordLevel(ids, unk_token=END))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[-+*]?\d+|\n|#### "), "isolated")
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens([END])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": END}))
