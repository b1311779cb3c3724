"""Python callables as components: they answer the requests that a `command` component would be sent."""

import functools
import json
import logging
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from ._values import Outcome, Rollout, Verdict

_In = TypeVar("_In")
_Out = TypeVar("_Out", covariant=True)


@dataclass(frozen=True)
class Batched(Generic[_In, _Out]):
    """Marks a verifier, scorer or coherence policy that takes a whole list, and returns a result for each.

    An exception then fails the whole call, whatever `reward.on_error` says.
    """

    function: Callable[[list[_In]], Iterable[_Out]]


Judgement = bool | float | Outcome | Verdict
Verifier = Callable[[Rollout], Judgement] | Batched[Rollout, Judgement]
Scorer = Callable[[Rollout], Iterable[float]] | Batched[Rollout, Iterable[float]]
Coherence = Callable[[list[float]], float] | Batched[list[float], float]
Centering = Callable[[list[float], list[bool]], Iterable[float]]

_KINDS = {"verify": "verifier", "score": "scorer", "aggregate": "coherence", "center": "centering"}


def names(callables: dict[str, Any]) -> dict[str, str]:
    """What errors call the callable of each kind."""
    found = {}
    for kind, function in callables.items():
        function = function.function if isinstance(function, Batched) else function
        if not callable(function):
            raise TypeError(
                f"`{kind}` must be a callable, not {type(function).__name__}; "
                f'name a built-in or a plugin with overrides={{"reward.{kind}.type": ...}}'
            )
        while isinstance(function, functools.partial):
            function = function.func
        found[kind] = getattr(function, "__name__", type(function).__name__)
    return found


def answer(callables: dict[str, Any], exclude: bool, line: str) -> list[object]:
    """The results for one request. With `exclude`, an exception on one rollout becomes that one's result."""
    request = json.loads(line)
    kind = _KINDS[request["call"]]
    component = callables[kind]
    if kind == "centering":
        center: Any = component.function if isinstance(component, Batched) else component
        return _listed(center(request["scores"], request["correct"]), kind)
    items = request["step_scores"] if kind == "coherence" else [Rollout(**r) for r in request["rollouts"]]
    if isinstance(component, Batched):
        return [_plain(result, kind) for result in _listed(component.function(items), kind)]
    return [_call(component, item, kind, exclude and kind != "coherence") for item in items]


def _call(function: Callable[[Any], object], item: object, kind: str, exclude: bool) -> object:
    try:
        return _plain(function(item), kind)
    except Exception as error:
        shown = item.completion if isinstance(item, Rollout) else item
        context = f"progrs called this {kind} on {shown!r:.200}"
        if exclude:
            logging.getLogger("progrs").warning("%s, and excludes that rollout", context, exc_info=True)
            return {"error": f"{type(error).__name__}: {error}"}
        if sys.version_info >= (3, 11):
            error.add_note(context)
        raise


def _listed(results: object, kind: str) -> list[object]:
    if not isinstance(results, Iterable):
        raise TypeError(f"the {kind} must return a result for each rollout, not {results!r:.80}")
    return list(results)


def _plain(result: object, kind: str) -> object:
    """A generator runs here, so that its exception counts as its rollout's."""
    if isinstance(result, Verdict):
        return asdict(result)
    if kind == "verifier" and isinstance(result, numbers.Real) and result in (0, 1):
        return bool(result)
    return list(result) if isinstance(result, Iterator) else result
