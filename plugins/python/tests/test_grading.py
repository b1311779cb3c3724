"""`verify`, `grade`, their batches, and the accuracy reward."""

import doctest
import functools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from support import ROOT, command, read_rows

import progrs
from progrs.rewards import accuracy_reward

CASES = read_rows(ROOT / "progrs-core/src/verifiers/math/tests/hard_cases.jsonl")
GOLDS, RESPONSES, LABELS = ([case[key] for case in CASES] for key in ("gold", "response", "label"))


def test_the_packages_example_holds():
    assert doctest.testmod(progrs) == (0, 4)


@pytest.mark.parametrize("extract", ["strict", "lenient"])
def test_verdicts_equal_the_commands(extract):
    rows = [*CASES, {"gold": "7", "response": "I think that we get 7 in the end."}]
    golds, responses = [row["gold"] for row in rows], [row["response"] for row in rows]
    verdicts = progrs.grade_all(golds, responses, extract=extract)
    assert list(map(asdict, verdicts)) == command(
        "verify", rows, "--set", f"reward.verifier.extract={extract}"
    )
    assert verdicts == list(map(functools.partial(progrs.grade, extract=extract), golds, responses))
    assert bool(verdicts[-1]) == (extract == "lenient")


def test_a_batch_of_several_chunks_keeps_its_order():
    assert progrs.verify_all(GOLDS * 10, iter(RESPONSES * 10)) == LABELS * 10
    assert progrs.verify_all([], []) == []


@pytest.mark.parametrize("method", ["thread", "fork", "spawn", "forkserver"])
def test_threads_and_children_give_the_same_verdicts(method):
    assert list(map(progrs.verify, GOLDS, RESPONSES)) == LABELS
    pool = (
        ThreadPoolExecutor(4)
        if method == "thread"
        else ProcessPoolExecutor(2, multiprocessing.get_context(method))
    )
    with pool:
        assert list(pool.map(progrs.verify, GOLDS, RESPONSES, timeout=60)) == LABELS


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        (27, "27"),
        (27.0, "27"),
        (1e-7, r"10^{-7}"),
        (10**30 + 1, "1000000000000000000000000000001"),
        (np.int64(3), "3"),
        (np.float32(0.1), r"\frac{1}{10}"),
        (np.str_("x+1"), "1+x"),
        (Fraction(1, 3), r"\frac13"),
        (Decimal("2.50"), "2.5"),
        (b"12", "12"),
        (["1", 2], "2, 1"),
        (np.array(["1", "2"], dtype=object), "1, 2"),
    ],
)
def test_a_gold_need_not_be_text(gold, answer):
    assert progrs.verify(gold, rf"\boxed{{{answer}}}") is True
    assert progrs.verify(gold, r"\boxed{1000000000000000000000000000000}") is False


@pytest.mark.parametrize("gold", [None, "", float("nan"), np.float32("nan"), []])
def test_a_missing_gold_matches_nothing(gold):
    assert {progrs.grade(gold, text).verdict for text in ("None", "nan", "", None)} == {"bad_gold"}


def test_odd_text_is_graded():
    assert progrs.verify("4", "half a pair \ud83d and a \0, then \\boxed{4}")
    assert progrs.grade("4", None).verdict == "no_answer"
    assert not progrs.verify("\udc80", r"\boxed{4}")


def test_options_reach_the_verifier():
    assert progrs.verify("9.81", "Answer: 9.8", tolerance=0.01) and not progrs.verify("9.81", "Answer: 9.8")
    assert progrs.verify("5", r"\boxed{2 + 3}") and not progrs.verify("5", r"\boxed{2 + 3}", problem="2 + 3")
    assert progrs.verify_all(["5"], [r"\boxed{2 + 3}"], problems=["2 + 3"]) == [False]


def test_bad_arguments_are_named():
    loop = []
    loop.append(loop)
    for call, message in [
        (lambda: progrs.verify("1", "1", extract="loose"), "extract: .*`strict` or `lenient`"),
        (lambda: progrs.verify("1", "1", tolerance=-1), "tolerance: must be at least 0"),
        (lambda: progrs.verify({"a": 1}, "1"), "`gold`"),
        (lambda: progrs.verify("1", [{"role": "assistant"}]), "`response`"),
        (lambda: progrs.verify(loop, "1"), "nested more than 100 deep"),
        (lambda: progrs.verify_all(["1"], []), "`responses` has 0 items"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="not one text"):
        progrs.verify_all("12", ["1", "2"])


def test_the_accuracy_reward_takes_trls_arguments():
    texts = [r"\boxed{\frac{1}{3}}", r"\boxed{\frac{1}{2}}", r"<think>\boxed{1/3}", "Answer: 5", "Answer: 5"]
    solutions = [r"\frac{1}{3}", r"\frac{1}{3}", "1/3", r"2 + 3 is $\boxed{5}$.", ""]
    chats, logged = [[{"role": "assistant", "content": text}] for text in texts], {}
    rewards = pickle.loads(pickle.dumps(accuracy_reward))(
        prompts=texts, completions=chats, solution=solutions, log_extra=logged.__setitem__, trainer_state=None
    )
    assert rewards == accuracy_reward(texts, solutions) == [1.0, 0.0, 0.0, 1.0, None]
    assert (logged["gold_parsed"][3:], logged["answer_parsed"][1]) == (["5", "[unparseable]"], r"\frac{1}{2}")


def test_only_the_policys_answer_earns_the_accuracy_reward():
    guess = {"role": "assistant", "reasoning_content": r"\boxed{5}", "content": ""}
    tool = [{"role": "assistant", "content": "Let me see."}, {"role": "tool", "content": r"\boxed{5}"}]
    answered = [*tool, {"role": "assistant", "content": r"\boxed{5}"}]
    assert accuracy_reward([[guess], tool, answered], ["5"] * 3) == [0.0, 0.0, 1.0]


def test_reasoning_that_the_prompt_opened_must_be_closed():
    unclosed, closed = r"maybe \boxed{4}, wait", r"so </think> \boxed{4}"
    assert progrs.opens_think("assistant: <think>\n") and not progrs.opens_think("Use <think> tags.")
    assert progrs.verify("4", unclosed) and not progrs.verify("4", unclosed, open_think=True)
    assert progrs.verify_all("4 4".split(), [unclosed, closed], open_think=True) == [False, True]

    assert accuracy_reward([unclosed] * 2, ["4"] * 2, prompts=["Q: <think>\n", "Q:"]) == [0.0, 1.0]
    chat = [{"role": "user", "content": "Q"}]
    assert accuracy_reward([unclosed, closed], ["4"] * 2, prompts=[chat] * 2) == [0.0, 1.0]
    assert accuracy_reward([unclosed], ["4"], open_think=True) == [0.0]

    group = {"answer": "4", "completions": [unclosed, closed], "scores": [[0.5], [0.5]]}
    assert progrs.Pipeline().score(**group, open_think=True).correct == [False, True]
    by_length = progrs.Pipeline(verifier=lambda rollout: not rollout.cut_off)
    assert by_length.score(**group, cut_off=[True, False]).correct == [False, True]


def test_accuracy_reward_does_not_pay_for_the_problems_own_formula():
    copied, worked = "Answer: (5 + 3 - 4)", "Answer: 4"
    question = "What is 5 + 3 - 4?"
    chat = [{"role": "user", "content": "1 + 1"}, {"role": "assistant", "content": "2"}]
    for prompt in (
        question,
        [*chat, {"role": "user", "content": question}],
        [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}],
    ):
        assert accuracy_reward([copied, worked], ["4", "4"], prompts=[prompt] * 2) == [0.0, 1.0]
    assert accuracy_reward([copied], ["4"], prompts=[chat], problem=[question]) == [0.0]
    assert accuracy_reward([copied], ["4"]) == [1.0]
