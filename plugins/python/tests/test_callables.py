"""Python callables as the four components."""

import gc
import threading
import traceback
import weakref

import numpy as np
import pytest
from support import GROUP

import progrs

KINDS = ["verifier", "scorer", "coherence", "centering"]


class Broken(Exception):
    pass


def breaks(*_):
    raise Broken("on purpose")


def test_each_stage_takes_a_callable():
    seen = []

    def verifier(rollout):
        seen.append(rollout)
        return np.bool_(rollout.completion.endswith(rollout.columns["mark"]))

    pipeline = progrs.Pipeline(
        verifier=verifier,
        scorer=lambda rollout: (len(step) / 10 for step in rollout.steps),
        coherence=min,
        centering=lambda process, correct: np.array(process) - 0.1 * np.array(correct),
    )
    group = pipeline.score(
        problem="p", answer=1, completions=["abc\n\nde!", "a\n\nbcd"], columns={"mark": "!"}
    )
    assert seen[0] == progrs.Rollout("p", "1", "abc\n\nde!", ["abc", "de!"], None, {"mark": "!"})
    assert (group.correct, group.scores, group.process) == (
        [True, False],
        [[0.3, 0.3], [0.1, 0.3]],
        [0.3, 0.1],
    )
    assert group.advantages == pytest.approx([0.5**0.5 + 0.5 * 0.2, -(0.5**0.5) + 0.5 * 0.1], abs=1e-5)


def test_a_verdict_has_several_spellings():
    spellings = iter([1.0, 0, "no_answer"])
    group = progrs.Pipeline(verifier=lambda _: next(spellings)).score(**GROUP)
    assert group.verdicts == ["correct", "wrong", "no_answer"]


def test_a_batched_callable_is_called_once_for_all_groups():
    sizes = []

    def scorer(rollouts):
        sizes.append(len(rollouts))
        return np.array([rollout.recorded for rollout in rollouts])

    verifier = progrs.Batched(lambda rollouts: [progrs.grade(r.answer, r.completion) for r in rollouts])
    pipeline = progrs.Pipeline(verifier=verifier, scorer=progrs.Batched(scorer))
    assert pipeline.score_all([GROUP] * 2) == progrs.Pipeline().score_all([GROUP] * 2)
    assert sizes == [6]


def test_a_callable_spares_the_configs_component_from_being_built():
    pipeline = progrs.Pipeline("progrs", scorer=lambda rollout: rollout.recorded)
    assert pipeline.config["reward"]["scorer"]["type"] == "prm"
    assert pipeline.score(**GROUP) == progrs.Pipeline().score(**GROUP)


@pytest.mark.parametrize("wrap", [lambda function: function, progrs.Batched], ids=["single", "batched"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_exception_arrives_with_its_traceback(kind, wrap):
    with pytest.raises(Broken, match="on purpose") as caught:
        progrs.Pipeline(**{kind: wrap(breaks)}).score(**GROUP)
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise Broken("on purpose")'


def test_an_exception_can_exclude_its_rollout_but_an_interrupt_cannot(caplog):
    def verifier(rollout):
        if rollout.problem == "stop":
            raise KeyboardInterrupt
        return breaks() if "5" in rollout.completion else "4" in rollout.completion

    pipeline = progrs.Pipeline(overrides={"reward.on_error": "exclude"}, verifier=verifier)
    group = pipeline.score(**GROUP)
    assert group.correct == [True, None, False]
    assert group.errors[1] == "the verifier `verifier()` from Python failed: Broken: on purpose"
    assert "in breaks" in caplog.text
    with pytest.raises(KeyboardInterrupt):
        pipeline.score(problem="stop", **GROUP)


@pytest.mark.parametrize(
    ("kind", "function", "message"),
    [
        ("verifier", lambda _: None, "expected true, false or a verdict, found null"),
        ("verifier", lambda _: 0.5, "found 0.5"),
        ("verifier", lambda _: "right", "expected true, false or a verdict"),
        ("verifier", progrs.Batched(lambda _: [True]), "returned 1 results for 3 rollouts"),
        ("scorer", lambda _: 0.5, "expected a list of numbers"),
        ("scorer", lambda _: [float("nan")], r"NaN is not in \[0, 1\]"),
        ("coherence", lambda _: 2, r"2 is not in \[0, 1\]"),
        ("centering", lambda *_: [0, 0, float("inf")], "for rollout 3"),
    ],
)
def test_a_bad_result_names_its_callable(kind, function, message):
    with pytest.raises(progrs.ComponentError, match=rf"the {kind} `<lambda>\(\)` from Python.*{message}"):
        progrs.Pipeline(**{kind: function}).score(**GROUP)


def test_a_name_is_not_a_callable():
    with pytest.raises(TypeError, match="reward.scorer.type"):
        progrs.Pipeline(scorer="arithmetic")


def test_callables_run_on_the_callers_thread_and_may_call_progrs():
    inner, threads = progrs.Pipeline(coherence=max), set()

    def verifier(rollout):
        threads.add(threading.current_thread())
        return inner.score(answer=rollout.answer, completions=[rollout.completion], scores=[[1]]).correct[0]

    assert progrs.Pipeline(verifier=verifier).score(**GROUP).correct == [True, False, False]
    assert threads == {threading.main_thread()}


def test_a_cycle_through_a_callable_is_collected():
    class Owner:
        def verify(self, _):
            return True

    owner = Owner()
    owner.pipeline = progrs.Pipeline(verifier=owner.verify)
    owner.pipeline.score(**GROUP)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None
