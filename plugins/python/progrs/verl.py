"""PROGRS in verl: the reward function `compute_score`, and the advantage estimator `progrs`. Use both.

verl hands an estimator one number for each rollout, so the reward is 2 · r + S, which the estimator takes
apart again. The two run in different Ray workers, and both read the config that `PROGRS_CONFIG` names.
Importing verl imports this module, through an entry point.
"""

import os
import threading
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NoReturn

import torch
import verl
from verl.trainer.ppo.core_algos import register_adv_est

from . import _native
from ._pipeline import Pipeline
from ._trainers import check_version, closes_unopened_think, warn_of_sampling_keys

__all__ = ["compute_advantages", "compute_score"]

CONFIG = "PROGRS_CONFIG"

# The reward of a rollout that is left out of its group.
EXCLUDED = -1.0

_FORWARD = f"+ray_kwargs.ray_init.runtime_env.env_vars.{CONFIG}=FILE"

_OPEN_THINK = (
    "a rollout closes <think> without opening it. If the chat template opens it, set reward.open_think = true in "
    f"{CONFIG}: verl passes no prompt, so reasoning that is never closed is otherwise graded as an answer"
)

# verl calls `compute_score` from many threads at once, and a PRM is to be loaded only once.
_building = threading.Lock()
_pipelines: dict[tuple[str | None, bool], tuple[Pipeline, dict[str, Any]]] = {}


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: object,
    extra_info: Mapping[str, Any] | None = None,
    *,
    reward_router_address: object = None,
    reward_model_tokenizer: object = None,
) -> dict[str, float]:
    """One rollout's `score` for the estimator, with r as `acc` and S as `process` for logs and filters.

    The problem is `problem` or `question` in `extra_info` or in the gold's struct. All of `extra_info`
    reaches the components as columns, with `data_source`. The last two arguments come with verl's own reward
    model, and are not used.
    """
    pipeline, reward = _pipeline(assesses=True)
    info = extra_info or {}
    excluded = {"score": EXCLUDED, "acc": 0.0, "process": 0.0, "excluded": 1.0}
    if not (gold := _native.read_gold(ground_truth)):
        return excluded
    if not reward["open_think"] and closes_unopened_think(solution_str):
        warnings.warn(_OPEN_THINK, stacklevel=1)
    group = {
        "problem": _problem([info, ground_truth], reward),
        "answer": gold,
        "completions": [solution_str],
        "scores": [info["scores"]] if reward["scorer"]["type"] == "recorded" and "scores" in info else None,
        "columns": {**info, "data_source": data_source},
    }
    assessed = pipeline.assess_all([group])[0]
    correct, process = assessed.correct[0], assessed.process[0]
    if correct is None or process is None:
        return excluded
    return {"score": 2 * correct + process, "acc": float(correct), "process": process, "excluded": 0.0}


@register_adv_est("progrs")
def compute_advantages(
    token_level_rewards: torch.Tensor,
    response_mask: torch.Tensor,
    index: Iterable[Hashable],
    config: Any = None,
    **_: object,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The advantages and returns, batch × tokens, of rows in any order. `index` names each row's group.

    A row with no response token, such as verl's padding, is left out of its group.
    """
    pipeline, reward = _pipeline(assesses=False)
    _check_algorithm(config or {}, reward)
    scores = token_level_rewards.double().sum(dim=-1).tolist()
    groups = defaultdict(list)
    for row, (group, has_tokens) in enumerate(zip(index, response_mask.any(dim=-1).tolist(), strict=True)):
        if has_tokens and scores[row] != EXCLUDED:
            groups[group].append(row)
    if set(scores) == {0, 1}:
        warnings.warn("every reward is 0 or 1, so all count as wrong; is `compute_score` ours?", stacklevel=1)

    advantages = [0.0] * len(scores)
    for rows in groups.values():
        correct, process = zip(*(_take_apart(scores[row]) for row in rows), strict=True)
        for row, advantage in zip(rows, pipeline.advantages(correct, process), strict=True):
            advantages[row] = advantage
    spread = torch.tensor(advantages, device=response_mask.device).unsqueeze(-1) * response_mask
    return spread, spread


def _take_apart(score: float) -> tuple[bool, float]:
    if not (0 <= score <= 1 or 2 <= score <= 3):
        raise ValueError(
            f"the reward {score} is not 2 * correct + S; it must come from `progrs.verl.compute_score` "
            "with nothing added, so without DAPO's overlong buffer"
        )
    return score >= 2, score % 2


def _check_algorithm(algorithm: Any, reward: dict[str, Any]) -> None:
    if algorithm.get("use_kl_in_reward", False):
        raise ValueError("algorithm.use_kl_in_reward would corrupt r and S; use actor.use_kl_loss instead")
    if not algorithm.get("norm_adv_by_std_in_grpo", True) and reward["advantage"] != "centered":
        raise ValueError(
            f'algorithm.norm_adv_by_std_in_grpo has no effect; set reward.advantage = "centered" in {CONFIG}'
        )


def _problem(sources: list[object], reward: dict[str, Any]) -> object:
    for source in sources:
        for key in ("problem", "question"):
            if isinstance(source, Mapping) and source.get(key):
                return source[key]
    missing = "verl passes no prompt to a reward function, and `extra_info` has no `problem` or `question`"
    if reward["scorer"]["type"] in ("prm", "http") and (reward["lambda_prm"] or reward["monitor"]):
        raise ValueError(f"{missing}, which the PRM needs")
    warnings.warn(f"{missing}, so the components get an empty problem", stacklevel=1)
    return ""


def _pipeline(assesses: bool) -> tuple[Pipeline, dict[str, Any]]:
    """This worker's pipeline and its `[reward]`. The estimator's has only the centering, so loads no PRM.

    The version is checked here and not on import, where verl would swallow the error.
    """
    check_version("verl", verl.__version__)
    config = os.environ.get(CONFIG) or None
    with _building:
        if (config, assesses) not in _pipelines:
            if config is None:
                warnings.warn(f"progrs uses its default config; for another, pass {_FORWARD}", stacklevel=1)
            unused = None if assesses else _unused
            pipeline = Pipeline(config, verifier=unused, scorer=unused, coherence=unused, monitor=False)
            warn_of_sampling_keys(pipeline, "verl")
            _pipelines[config, assesses] = pipeline, pipeline.config["reward"]
        return _pipelines[config, assesses]


def _unused(_: object) -> NoReturn:
    raise AssertionError("the estimator assesses no rollout")
