"""The reward pipeline of a config."""

import copy
import functools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from . import _callables, _native
from ._callables import Centering, Coherence, Scorer, Verifier
from ._values import AssessedGroup, ScoredGroup, Verdict

_PICKLE_FORMAT = 1

_Group = TypeVar("_Group", bound=AssessedGroup)

# An isolated plugin's host is this interpreter with this very build of the module, so that no `progrs`
# command has to be installed.
_HOST = "import sys; sys.path[0] = sys.argv[1]; import _native; _native.serve(sys.argv[2:])"
_native.serve_through(sys.executable or "python3", ["-c", _HOST, os.path.dirname(_native.__file__)])


class Pipeline:
    """A verifier, a scorer, a coherence policy and a centering, composed into advantages.

    With no arguments it is the pipeline of `progrs score`. Its calls release the GIL, may come from several
    threads at once, and give way to Ctrl-C. After pickling or a fork, it builds its components anew when it
    is first used.

    Args:
        config: A TOML file, or a preset such as "progrs". Its plugins are loaded, which runs their code.
        overrides: Values by dotted key, as `--set` gives them: `{"reward.lambda_prm": 0.3}`.
        verifier: In place of the config's, a callable from a `Rollout` to a bool, an outcome or a `Verdict`.
        scorer: Likewise, from a `Rollout` to its step scores in [0, 1].
        coherence: Likewise, from one rollout's step scores to its S in [0, 1].
        centering: Likewise, from a group's S and correctness to its centred scores.
        monitor: Run the scorer even if `reward.lambda_prm` is 0, as `progrs score` does. False leaves that
            to the config, as training does.

    Raises:
        ConfigError: The config cannot be read, or has a bad key or value.
        ComponentError: A component cannot be built.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        overrides: Mapping[str, object] | None = None,
        *,
        verifier: Verifier | None = None,
        scorer: Scorer | None = None,
        coherence: Coherence | None = None,
        centering: Centering | None = None,
        monitor: bool = True,
    ) -> None:
        if not isinstance(overrides, Mapping | None):
            raise TypeError('`overrides` must be a mapping, such as {"reward.lambda_prm": 0.3}')
        given = {"verifier": verifier, "scorer": scorer, "coherence": coherence, "centering": centering}
        self._callables = {kind: function for kind, function in given.items() if function is not None}
        layers = {**({"reward.monitor": True} if monitor else {}), **(overrides or {})}
        stages = self._build(None if config is None else os.fspath(config), layers)
        self._config: dict[str, Any] = json.loads(stages.config)
        self._hashes = stages.hashes
        self._stages: _native.Stages | None = stages
        # One for each process, as a fork may find the parent's held.
        self._locks: dict[int, threading.Lock] = {}

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the config, with absolute paths and every default. It does not show the callables."""
        return copy.deepcopy(self._config)

    def score(
        self,
        *,
        problem: str | None = "",
        answer: object,
        completions: Iterable[str],
        scores: Iterable[Iterable[float] | None] | None = None,
        penalties: Iterable[float] | None = None,
        columns: Mapping[str, object] | None = None,
        cut_off: Iterable[bool] | None = None,
        open_think: bool = False,
    ) -> ScoredGroup:
        """The whole method for the rollouts of one problem.

        Args:
            problem: The problem, without the prompt around it.
            answer: The gold answer: text, a number or a list of them.
            completions: What the policy wrote.
            scores: The step scores of each completion, for the `recorded` scorer.
            penalties: Added to each rollout's r before it is normalised.
            columns: The rest of the problem's row, for the components.
            cut_off: Whether the length limit ended each completion, for the components.
            open_think: Whether the prompt opened `<think>`, as `progrs.opens_think` tells. A completion that
                never closes it then has no answer.

        Raises:
            ValueError: An argument has the wrong type or length.
            ComponentError: A component failed. A callable's own exception passes through as it is.
        """
        lists = {"completions": completions, "scores": scores, "penalties": penalties}
        marks = [] if cut_off is None else [bool(mark) for mark in cut_off]
        group = {"problem": problem, "answer": answer, "columns": columns, "open_think": bool(open_think)}
        return self.score_all([{**group, **lists, "cut_off": marks}])[0]

    def score_all(self, groups: Iterable[Mapping[str, object]]) -> list[ScoredGroup]:
        """`score` for many groups, each a mapping of its arguments. Any other key is one more column."""
        results = self._call(_native.Stages.score, groups)
        return [_transpose(ScoredGroup, records) for records in results]

    def assess_all(self, groups: Iterable[Mapping[str, object]]) -> list[AssessedGroup]:
        """The first half of `score_all`: r and S of each rollout, for which no group has to be whole."""
        results = self._call(_native.Stages.assess, groups)
        return [_transpose(AssessedGroup, records) for records in results]

    def grade_all(self, groups: Iterable[Mapping[str, object]]) -> list[list[Verdict | None]]:
        """The verifier alone, on the groups of `score_all`. An excluded rollout is None."""
        results = self._call(_native.Stages.grade, groups)
        return [[None if "error" in record else Verdict(**record) for record in group] for group in results]

    def advantages(
        self,
        correct: Iterable[bool | None],
        process: Iterable[float | None],
        penalties: Iterable[float] | None = None,
    ) -> list[float]:
        """The second half, for one whole group. A rollout with a None is left out, and gets 0."""
        return self._current().advantages(self._answer(), correct, process, penalties)

    def __getstate__(self) -> dict[str, Any]:
        state = {"config": self._config, "hashes": self._hashes, "callables": self._callables}
        return {"format": _PICKLE_FORMAT, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != _PICKLE_FORMAT:
            raise ValueError(f"this progrs reads pickles of format {_PICKLE_FORMAT}, not {state['format']}")
        self._config, self._hashes, self._callables = state["config"], state["hashes"], state["callables"]
        self._stages, self._locks = None, {}

    def __repr__(self) -> str:
        reward, own = self._config["reward"], _callables.names(self._callables)
        kinds = ("verifier", "scorer", "coherence", "centering")
        parts = [f"{kind}={own[kind] + '()' if kind in own else reward[kind]['type']}" for kind in kinds]
        return f"<Pipeline {', '.join(parts)}, lambda_prm={reward['lambda_prm']}>"

    def _build(self, config: str | None, overrides: Mapping[str, object]) -> _native.Stages:
        return _native.Stages(config, list(overrides.items()), _callables.names(self._callables))

    def _current(self) -> _native.Stages:
        """This process's components. A parent's threads and connections are of no use to its child."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._stages is None or self._stages.pid != os.getpid():
                stages = self._build(None, self._config)
                if changed := dict(stages.hashes.items() ^ self._hashes.items()):
                    raise _native.ConfigError(f"the {min(changed)} has changed since the pipeline was made")
                self._stages = stages
            return self._stages

    def _answer(self) -> Callable[[str], list[object]]:
        exclude = self._config["reward"]["on_error"] == "exclude"
        return functools.partial(_callables.answer, self._callables, exclude)

    def _call(self, method: Callable[..., str], groups: Iterable[object]) -> list[list[dict[str, Any]]]:
        return json.loads(method(self._current(), self._answer(), groups))


def _transpose(kind: type[_Group], records: list[dict[str, Any]]) -> _Group:
    columns = {field.name: [record.get(field.name) for record in records] for field in fields(kind)}
    columns["errors"] = [record.get("error") for record in records]
    if "advantages" in columns:
        columns["advantages"] = [record.get("advantages", 0.0) for record in records]
    return kind(**columns)
