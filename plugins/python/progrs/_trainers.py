"""What the adapters for other trainers share."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ._pipeline import Pipeline

TESTED = {"trl": ("1.21.0",), "verl": ("0.9.1",)}
ALLOW_UNTESTED = "PROGRS_ALLOW_UNTESTED"

Completion = str | Sequence[Mapping[str, Any]]


def check_version(package: str, version: str) -> None:
    """Refuses a trainer whose hooks may have moved, unless the user has taken that on."""
    if version.partition("+")[0] in TESTED[package]:
        return
    message = f"progrs was tested with {package} {' and '.join(TESTED[package])}, and this is {version}"
    if os.environ.get(ALLOW_UNTESTED) != "1":
        raise RuntimeError(f"{message}; install that, or set {ALLOW_UNTESTED}=1 to go on at your own risk")
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def warn_of_sampling_keys(pipeline: Pipeline, package: str) -> None:
    """Two ablation keys outside `[reward]` change what is learnt, and only our own trainer reads them."""
    rollout = pipeline.config["rollout"]
    for key in ("length_penalty", "resample_rounds"):
        if rollout[key]:
            warnings.warn(f"rollout.{key} has no effect in {package}, which does the sampling", stacklevel=1)


def completion_text(completion: Completion) -> str:
    """All that the policy wrote, with the reasoning that a chat template split off put back in its tags."""
    if isinstance(completion, str):
        return completion
    parts = []
    for message in completion:
        if message.get("role", "assistant") == "assistant":
            if reasoning := message.get("reasoning_content") or message.get("thinking"):
                parts.append(f"<think>\n{reasoning}\n</think>")
            parts.append(message.get("content") or "")
    return "\n\n".join(parts)


def question_text(prompt: object) -> str:
    """Text as it is, or the text of a chat's last message from the user."""
    if isinstance(prompt, Mapping):
        return question_text(prompt.get("content", prompt.get("text")))
    if isinstance(prompt, list):
        asked = [
            message for message in prompt if isinstance(message, Mapping) and message.get("role") == "user"
        ]
        return "\n".join(map(question_text, asked[-1:] or prompt))
    return prompt if isinstance(prompt, str) else ""


def closes_unopened_think(text: str) -> bool:
    """Whether the text ends reasoning that only its prompt can have started."""
    before, tag, _ = text.partition("</think>")
    return bool(tag) and "<think>" not in before
