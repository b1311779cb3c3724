"""In place of `trl.rewards.accuracy_reward`. It needs neither TRL nor Math-Verify."""

from collections.abc import Callable, Sequence

from . import _native
from ._grading import Extract, grade_all, reopened
from ._trainers import Completion, closes_unopened_think, completion_text, question_text

__all__ = ["accuracy_reward"]


def accuracy_reward(
    completions: Sequence[Completion],
    solution: Sequence[object],
    log_extra: Callable[[str, list[object]], None] | None = None,
    *,
    extract: Extract = "strict",
    tolerance: float = 0.0,
    open_think: bool | None = None,
    prompts: Sequence[object] = (),
    problem: Sequence[object] = (),
    **_: object,
) -> list[float | None]:
    """1 for a right final answer and 0 for any other; None, which TRL skips, where the gold is missing.

    A completion is text or a list of messages. A solution is an answer, or a worked solution that states
    one. `extract` and `tolerance` are those of `progrs.grade`; set them with `functools.partial`.

    An answer that hands the problem's formula back is wrong. The problem is the column of that name, or else
    the prompt, of a chat its last question.

    Where the prompt opened `<think>`, a completion that never closes it has no answer. Unless `open_think`
    says, that is read from `prompts` that are text. A chat's template is not passed, so it is taken to open
    the tag if a completion of the batch closes one that it did not open.
    """
    golds = [_native.read_gold(cell) for cell in solution]
    texts = [completion_text(completion) for completion in completions]
    is_implied = any(map(closes_unopened_think, texts))

    def response(text: str, prompt: object) -> str | None:
        is_open = _native.opens_think(prompt) if isinstance(prompt, str) else is_implied
        return reopened(text) if (is_open if open_think is None else open_think) else text

    prompts = prompts if len(prompts) == len(texts) else [None] * len(texts)
    problems = list(map(question_text, problem if len(problem) == len(texts) else prompts))
    verdicts = grade_all(
        golds, map(response, texts, prompts), problems=problems, extract=extract, tolerance=tolerance
    )
    if log_extra is not None:
        log_extra("solution", list(solution))
        log_extra("gold_parsed", [gold or "[unparseable]" for gold in golds])
        log_extra("answer_parsed", [verdict.extracted or "[unparseable]" for verdict in verdicts])
    return [None if verdict.verdict == "bad_gold" else float(verdict.correct) for verdict in verdicts]
