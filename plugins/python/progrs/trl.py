"""TRL's GRPO, trained on the advantages of a progrs pipeline.

A reward function would not do: TRL centres and scales rewards again, which blows the process scores of an
all-wrong group up to unit size. So the advantages are replaced, through two private methods of TRL's trainer.
"""

import json
import logging
import os
from typing import Any

import torch
import trl
from accelerate.utils import gather_object

from . import _native
from ._pipeline import Pipeline
from ._trainers import Completion, check_version, completion_text, warn_of_sampling_keys
from .rewards import accuracy_reward

__all__ = ["ProgrsTrainer", "accuracy_reward"]

# The key of a copy of our advantages, which travels with each batch to the loss.
_WITNESS = "progrs_advantages"

# A rollout's correctness and S, or None twice if it is excluded.
_Assessment = tuple[bool | None, float | None]


class ProgrsTrainer(trl.GRPOTrainer):
    """`GRPOTrainer` with PROGRS's advantages, on one process or many.

    Args:
        pipeline: A `Pipeline`, or the config file or preset of one.
        reward_funcs: Optional. Their weighted sum is added to r before it is normalised, as DAPO's length
            penalty is. `args.reward_weights` has a weight for each of these.
        problem_column: The data set's column with the problem. By default `problem` or `question`, or else
            the user's last message in `prompt`.
        answer_column: Its column with the gold. By default one of the usual names, such as `answer` or
            `solution`. A dot reaches into a struct.

    Every other argument is `GRPOTrainer`'s.
    """

    reward_funcs: list[Any]
    reward_func_names: list[str]
    reward_processing_classes: list[Any]
    reward_weights: torch.Tensor

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: trl.GRPOConfig | None = None,
        *positional: Any,
        pipeline: Pipeline | str | os.PathLike[str],
        problem_column: str | None = None,
        answer_column: str | None = None,
        **named: Any,
    ) -> None:
        check_version("trl", trl.__version__)
        self.pipeline = pipeline if isinstance(pipeline, Pipeline) else Pipeline(pipeline, monitor=False)
        warn_of_sampling_keys(self.pipeline, "TRL")
        if args is not None:
            _check_arguments(args, self.pipeline)
        self._columns = (problem_column, answer_column)
        self._assessments: list[_Assessment] = []
        self._rewards = torch.empty(0)

        def outcome(**_: object) -> list[float | None]:
            if not self._assessments:
                raise _skipped("computes rewards in another place")
            return [None if correct is None else float(correct) for correct, _ in self._assessments]

        def process(**_: object) -> list[float | None]:
            return [process for _, process in self._assessments]

        # Ours are for TRL's logs. It wants one at least, but they join only once it has matched the user's
        # with `args.reward_weights`.
        theirs = reward_funcs if isinstance(reward_funcs, list) else [reward_funcs] if reward_funcs else []
        super().__init__(model, theirs or [outcome], args, *positional, **named)
        for function, weight in ([(outcome, 1.0)] if theirs else []) + [(process, 0.0)]:
            self.reward_funcs = [*self.reward_funcs, function]
            self.reward_func_names = [*self.reward_func_names, function.__name__]
            self.reward_processing_classes = [*self.reward_processing_classes, None]
            self.reward_weights = torch.cat([self.reward_weights, torch.tensor([weight])])
        self._penalty_weights = self.reward_weights.double()
        self._penalty_weights[self.reward_funcs.index(outcome)] = 0

    def _calculate_rewards(
        self,
        inputs: list[dict[str, Any]],
        prompts: list[Any],
        completions: list[Completion],
        completion_ids_list: list[list[int]],
    ) -> torch.Tensor:
        self._assessments = self._assess(inputs, prompts, completions, completion_ids_list)
        self._rewards = super()._calculate_rewards(inputs, prompts, completions, completion_ids_list)
        return self._rewards

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        self._assessments = []
        batch = super()._generate_and_score_completions(inputs)
        # A group may span processes. TRL has gathered r and S too, but in single precision.
        correct, process = zip(*gather_object(self._assessments), strict=True)
        penalties = (self._rewards.cpu().double() * self._penalty_weights).nansum(dim=1).tolist()
        size = self.num_generations if self.model.training else self.num_generations_eval
        advantages = []
        for group in (slice(start, start + size) for start in range(0, len(correct), size)):
            advantages += self.pipeline.advantages(correct[group], process[group], penalties[group])

        count, logged = len(self._assessments), self._logs["advantages"]
        start = self.accelerator.process_index * count
        batch["advantages"] = batch["advantages"].new_tensor(advantages[start : start + count])
        batch[_WITNESS] = batch["advantages"].clone()
        for _ in range(min(len(advantages), len(logged))):
            logged.pop()
        logged.extend(advantages)
        mode = "train" if self.model.training else "eval"
        self._metrics[mode]["rewards/excluded"].append(correct.count(None) / len(correct))
        return batch

    def compute_loss(self, model: Any, inputs: dict[str, Any], *positional: Any, **named: Any) -> Any:
        """TRL's loss, once it is certain that the advantages are still ours."""
        if _WITNESS not in inputs or not torch.equal(inputs[_WITNESS], inputs["advantages"]):
            raise _skipped("has other advantages in its batch")
        return super().compute_loss(model, inputs, *positional, **named)

    def _assess(
        self,
        rows: list[dict[str, Any]],
        prompts: list[Any],
        completions: list[Completion],
        ids: list[list[int]],
    ) -> list[_Assessment]:
        """This process's rollouts. Those of a problem with no gold are excluded."""
        groups = {}
        ends = [*self.eos_token_ids, self._tokenizer.pad_token_id]
        for index, (row, prompt, completion) in enumerate(zip(rows, prompts, completions, strict=True)):
            try:
                problem = json.loads(_native.read_problem({**row, "prompt": prompt}, *self._columns))
            except ValueError as error:
                advice = "with TRL, the arguments `problem_column` and `answer_column` name the columns"
                raise ValueError(f"a row of the data set cannot be read: {error} ({advice})") from None
            if problem is not None:
                groups[index] = {
                    **problem,
                    "completions": [completion_text(completion)],
                    "cut_off": [len(ids[index]) > 0 and ids[index][-1] not in ends],
                    "open_think": self._opens_think(prompt, completion),
                }
        if missing := len(rows) - len(groups):
            logging.getLogger("progrs").warning("%d rollouts are excluded, as their gold is empty", missing)
        assessments: list[_Assessment] = [(None, None)] * len(rows)
        for index, group in zip(groups, self.pipeline.assess_all(groups.values()), strict=True):
            assessments[index] = (group.correct[0], group.process[0])
        return assessments

    def _opens_think(self, prompt: Any, completion: Completion) -> bool:
        """Whether the completion starts inside `<think>`. Where TRL parses responses, it has split that off."""
        if isinstance(prompt, str):
            return _native.opens_think(prompt)
        if any(not isinstance(message, str) and message.get("reasoning_content") for message in completion):
            return False
        text = self.processing_class.apply_chat_template(
            prompt,
            chat_template=self.chat_template,
            tokenize=False,
            add_generation_prompt=True,
            **self.chat_template_kwargs,
        )
        return _native.opens_think(text)


def _check_arguments(args: trl.GRPOConfig, pipeline: Pipeline) -> None:
    """Refuses the settings of TRL's own advantages, which would do nothing."""
    same_scale = "none" if pipeline.config["reward"]["advantage"] == "centered" else "group"
    if args.scale_rewards not in ("group", same_scale):
        raise ValueError(
            f"scale_rewards={args.scale_rewards!r} has no effect on the pipeline's advantages; "
            'for no division by the deviation, set reward.advantage = "centered" in its config'
        )
    if args.multi_objective_aggregation != "sum_then_normalize":
        raise ValueError("multi_objective_aggregation has no effect on the pipeline's advantages")


def _skipped(how: str) -> RuntimeError:
    return RuntimeError(f"TRL {trl.__version__} {how}, so progrs stops it: it would not train on PROGRS")
