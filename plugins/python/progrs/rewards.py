"""In place of `trl.rewards.accuracy_reward`. It needs neither TRL nor Math-Verify."""

from collections.abc import Callable, Sequence

from . import _native
from ._grading import Extract, grade_all
from ._trainers import Completion, completion_text

__all__ = ["accuracy_reward"]


def accuracy_reward(
    completions: Sequence[Completion],
    solution: Sequence[object],
    log_extra: Callable[[str, list[object]], None] | None = None,
    *,
    extract: Extract = "strict",
    tolerance: float = 0.0,
    **_: object,
) -> list[float | None]:
    """1 for a right final answer and 0 for any other; None, which TRL skips, where the gold is missing.

    A completion is text or a list of messages. A solution is an answer, or a worked solution that states
    one. `extract` and `tolerance` are those of `progrs.grade`; set them with `functools.partial`.
    """
    golds = [_native.read_gold(cell) for cell in solution]
    verdicts = grade_all(golds, map(completion_text, completions), extract=extract, tolerance=tolerance)
    if log_extra is not None:
        log_extra("solution", list(solution))
        log_extra("gold_parsed", [gold or "[unparseable]" for gold in golds])
        log_extra("answer_parsed", [verdict.extracted or "[unparseable]" for verdict in verdicts])
    return [None if verdict.verdict == "bad_gold" else float(verdict.correct) for verdict in verdicts]
