"""What components are given, and what the pipeline returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["correct", "wrong", "no_answer", "undecided", "bad_gold"]


@dataclass(frozen=True)
class Verdict:
    """What became of a final answer. It is true only if the answer is correct."""

    verdict: Outcome
    extracted: str | None = None
    """The answer that was found in the response."""
    reason: str = ""

    @property
    def correct(self) -> bool:
        return self.verdict == "correct"

    def __bool__(self) -> bool:
        return self.correct


@dataclass(frozen=True)
class Rollout:
    """One attempt at one problem, as a verifier or scorer sees it."""

    problem: str
    answer: str
    """The gold answer."""
    completion: str
    steps: list[str] = field(default_factory=list)
    """The completion, cut at `reward.step_separator`."""
    recorded: list[float] | None = None
    """The step scores that came with the group, if any did."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The rest of the problem's row, as JSON values."""
    cut_off: bool = False
    """Whether the length limit ended the completion."""


@dataclass(frozen=True)
class AssessedGroup:
    """The half of the method that looks at each rollout alone. Every list has an item per completion.

    A rollout that `reward.on_error = "exclude"` left out is None in all of them but `errors`.
    """

    correct: list[bool | None]
    """Whether r = 1."""
    process: list[float | None]
    """S."""
    verdicts: list[Outcome | None]
    extracted: list[str | None]
    reasons: list[str | None]
    steps: list[list[str] | None]
    scores: list[list[float] | None]
    """The step scores."""
    errors: list[str | None]
    """Why a rollout was excluded."""


@dataclass(frozen=True)
class ScoredGroup(AssessedGroup):
    """Every value of the method for one group."""

    centered: list[float | None]
    """S, centred within the group."""
    outcome_advantages: list[float | None]
    advantages: list[float]
    """The outcome advantage plus `reward.lambda_prm` times the centred S; 0 for an excluded rollout."""
