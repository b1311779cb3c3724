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
    open_think: bool = False,
) -> bool:
    """Whether the final answer in `response` equals `gold` as mathematics. See `grade` for the arguments."""
    return grade(
        gold, response, problem=problem, extract=extract, tolerance=tolerance, open_think=open_think
    ).correct


def grade(
    gold: object,
    response: str | None,
    *,
    problem: str | None = "",
    extract: Extract = "strict",
    tolerance: float = 0.0,
    open_think: bool = False,
) -> Verdict:
    """The verdict on `response`, with its evidence. It depends on no clock, thread or process.

    `gold` is text, a number or a list of them. With `problem`, an answer that only copies its calculation is
    wrong. `extract="lenient"` falls back on the last value in prose where there is no box or marker.
    `tolerance` is the relative error that a number may have. `open_think` says that the prompt opened
    `<think>`, so that a response which never closes it has no answer.
    """
    return Verdict(
        *_native.grade((problem, gold, reopened(response) if open_think else response), extract, tolerance)
    )


def verify_all(
    golds: Iterable[object],
    responses: Iterable[str | None],
    *,
    problems: Iterable[str | None] | None = None,
    extract: Extract = "strict",
    tolerance: float = 0.0,
    open_think: bool = False,
) -> list[bool]:
    """`verify` for each gold and its response, while other threads run."""
    verdicts = grade_all(
        golds, responses, problems=problems, extract=extract, tolerance=tolerance, open_think=open_think
    )
    return [verdict.correct for verdict in verdicts]


def grade_all(
    golds: Iterable[object],
    responses: Iterable[str | None],
    *,
    problems: Iterable[str | None] | None = None,
    extract: Extract = "strict",
    tolerance: float = 0.0,
    open_think: bool = False,
) -> list[Verdict]:
    """`grade` for each gold and its response, while other threads run."""
    if any(isinstance(column, str) for column in (golds, responses, problems)):
        raise TypeError("`golds`, `responses` and `problems` must each be a list, not one text")
    golds, responses = list(golds), list(responses)
    problems = [""] * len(golds) if problems is None else list(problems)
    for name, column in ("responses", responses), ("problems", problems):
        if len(column) != len(golds):
            raise ValueError(f"`{name}` has {len(column)} items, but `golds` has {len(golds)}")
    rows = list(zip(problems, golds, map(reopened, responses) if open_think else responses, strict=True))
    return [Verdict(*fields) for fields in _native.grade_all(rows, extract, tolerance)]


def reopened(response: str | None) -> str | None:
    """A response to a prompt that opened `<think>`, with that tag in front unless the response closes it."""
    return f"<think>{response}" if isinstance(response, str) and "</think>" not in response else response
