"""The `math` verifier, with no config."""

from collections.abc import Iterable
from typing import Literal

from . import _native
from ._values import Verdict

Extract = Literal["strict", "lenient"]


def verify(
    gold: object,
    response: str | None,
    *,
    problem: str | None = "",
    extract: Extract = "strict",
    tolerance: float = 0.0,
) -> bool:
    """Whether the final answer in `response` equals `gold` as mathematics. See `grade` for the arguments."""
    return grade(gold, response, problem=problem, extract=extract, tolerance=tolerance).correct


def grade(
    gold: object,
    response: str | None,
    *,
    problem: str | None = "",
    extract: Extract = "strict",
    tolerance: float = 0.0,
) -> Verdict:
    """The verdict on `response`, with its evidence. It depends on no clock, thread or process.

    `gold` is text, a number or a list of them. With `problem`, an answer that only copies its calculation is
    wrong. `extract="lenient"` falls back on the last value in prose where there is no box or marker.
    `tolerance` is the relative error that a number may have.
    """
    return Verdict(*_native.grade((problem, gold, response), extract, tolerance))


def verify_all(
    golds: Iterable[object],
    responses: Iterable[str | None],
    *,
    problems: Iterable[str | None] | None = None,
    extract: Extract = "strict",
    tolerance: float = 0.0,
) -> list[bool]:
    """`verify` for each gold and its response, while other threads run."""
    verdicts = grade_all(golds, responses, problems=problems, extract=extract, tolerance=tolerance)
    return [verdict.correct for verdict in verdicts]


def grade_all(
    golds: Iterable[object],
    responses: Iterable[str | None],
    *,
    problems: Iterable[str | None] | None = None,
    extract: Extract = "strict",
    tolerance: float = 0.0,
) -> list[Verdict]:
    """`grade` for each gold and its response, while other threads run."""
    if any(isinstance(column, str) for column in (golds, responses, problems)):
        raise TypeError("`golds`, `responses` and `problems` must each be a list, not one text")
    golds, responses = list(golds), list(responses)
    problems = [""] * len(golds) if problems is None else list(problems)
    for name, column in ("responses", responses), ("problems", problems):
        if len(column) != len(golds):
            raise ValueError(f"`{name}` has {len(column)} items, but `golds` has {len(golds)}")
    rows = list(zip(problems, golds, responses, strict=True))
    return [Verdict(*fields) for fields in _native.grade_all(rows, extract, tolerance)]
