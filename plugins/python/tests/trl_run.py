"""Trains a tiny model with TRL, and notes what reaches the loss. As a script, it is one process of two."""

import json
import os
import sys
from pathlib import Path

import torch
from datasets import Dataset
from support import FIXTURES
from trl import GRPOConfig

from progrs.trl import ProgrsTrainer

# The model writes noise, and about half of it has an `e`.
CONFIG = f"""
[reward]
step_separator = "a"
verifier = {{ type = "regex", pattern = "e", ignore_case = true }}
scorer = {{ type = "prm", model = {json.dumps(str(FIXTURES / "prms/qwen"))}, precision = "f32" }}
"""
PROBLEMS = [f"What is {number} + 1?" for number in range(12)]
GOLDS = dict(zip(PROBLEMS, ["e", "e", "never"] * 4, strict=True))


class Watched(ProgrsTrainer):
    def __init__(self, *positional, **named):
        super().__init__(*positional, **named)
        self.seen = []

    def _compute_loss(self, model, inputs):
        """Reads the rollouts back from the very tensors that TRL's loss is given."""

        def texts(part):
            rows = zip(inputs[f"{part}_ids"], inputs[f"{part}_mask"], strict=True)
            return [
                self.processing_class.decode(ids[mask > 0], skip_special_tokens=True) for ids, mask in rows
            ]

        rows = zip(texts("prompt"), texts("completion"), inputs["advantages"].tolist(), strict=True)
        for prompt, completion, advantage in rows:
            [problem] = [problem for problem in PROBLEMS if problem in prompt]
            rollout = {"problem": problem, "completion": completion, "advantage": advantage}
            self.seen.append(rollout | {"rank": self.accelerator.process_index, "trains": model.training})
        return super()._compute_loss(model, inputs)


def trainer(pipeline, rows=None, reward_funcs=None, answer_column=None, **settings):
    chats = [
        {"prompt": [{"role": "user", "content": problem}], "solution": GOLDS[problem]} for problem in PROBLEMS
    ]
    defaults = {
        "use_cpu": True,
        "bf16": False,
        "model_init_kwargs": {"dtype": "float32"},
        "activation_checkpointing": False,
        "num_generations": 4,
        "per_device_train_batch_size": 4,
        "max_completion_length": 48,
        "max_steps": 2,
        "learning_rate": 1e-3,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
    }
    return Watched(
        str(FIXTURES / "models/qwen2"),
        reward_funcs,
        GRPOConfig("out", **defaults | settings),
        Dataset.from_list(rows or chats[:6]),
        eval_dataset=Dataset.from_list(chats[6:]),
        pipeline=pipeline,
        answer_column=answer_column,
    )


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    # The processes meet in a file, as the usual store would listen on every interface.
    torch.distributed.init_process_group("gloo", Path("meeting").absolute().as_uri(), world_size=2, rank=rank)
    # Each process samples 6 rollouts, so the second of a step's 3 groups of 4 spans both. So do eval's.
    sizes = {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2}
    run = trainer(sys.argv[1], per_device_eval_batch_size=3, num_generations_eval=2, **sizes)
    before = torch.nn.utils.parameters_to_vector(run.model.parameters()).detach().clone()
    run.train()
    logged = list(run._logs["advantages"])
    run.evaluate()
    after = torch.nn.utils.parameters_to_vector(run.model.parameters()).detach()
    weights = {"moved": (after - before).abs().max().item(), "sum": after.double().sum().item()}
    Path(f"rank{rank}.json").write_text(json.dumps({"seen": run.seen, "logged": logged, "weights": weights}))
    torch.distributed.destroy_process_group()
