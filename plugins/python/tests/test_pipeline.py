"""The pipeline's values, its configs and its refusals."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from support import GROUP, ROOT, command, read_rows

import progrs

EXCLUDE = {"reward.on_error": "exclude"}


def random_groups(count):
    draw = random.Random(0)

    def group(size):
        return {
            "problem": "What is 2 + 2?",
            "answer": 4,
            "completions": [f"Adding.\n\nAnswer: {draw.randint(3, 5)}" for _ in range(size)],
            "scores": [[draw.random() for _ in range(draw.randint(0, 7))] for _ in range(size)],
            "penalties": [-draw.random() * (draw.random() < 0.2) for _ in range(size)],
        }

    return [group(draw.randint(0, 6)) for _ in range(count)]


@pytest.mark.parametrize("case", read_rows(ROOT / "progrs-core/tests/fixtures/expected_advantages.jsonl"))
def test_the_expected_advantages_are_reproduced(case):
    settings = dict(case["settings"])
    reward = {"lambda_prm": settings.pop("lambda_prm"), "centering": {"type": settings.pop("centering")}}
    pipeline = progrs.Pipeline(overrides={"reward": reward, "reward.coherence": settings})
    completions = [f"Answer: {int(right)}" for right in case["correct"]]
    group = pipeline.score(problem="p", answer="1", completions=completions, scores=case["scores"])
    assert group.correct == case["correct"]
    assert group.process == pytest.approx(case["process"], abs=1e-12)
    assert group.advantages == pytest.approx(case["advantages"], abs=1e-12)


@pytest.mark.parametrize("lambda_prm", [0.5, 0])
def test_every_value_equals_the_commands_bit_for_bit(lambda_prm):
    groups = random_groups(600)
    lines = command("score", groups, "--set", f"reward.lambda_prm={lambda_prm}")
    scored = progrs.Pipeline(overrides={"reward.lambda_prm": lambda_prm}).score_all(iter(groups))
    assert [{key: asdict(group)[key] for key in lines[0]} for group in scored] == lines


def test_the_halves_make_the_whole_on_any_thread():
    pipeline, groups = progrs.Pipeline(), random_groups(50)

    def in_halves(group):
        [assessed], [verdicts] = pipeline.assess_all([group]), pipeline.grade_all([group])
        assert [verdict.correct for verdict in verdicts] == assessed.correct
        return pipeline.advantages(assessed.correct, assessed.process, group["penalties"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(in_halves, groups)) == [group.advantages for group in pipeline.score_all(groups)]


def test_steps_and_evidence_come_back():
    pipeline = progrs.Pipeline(overrides={"reward.scorer.type": "arithmetic", "reward.step_separator": "\n"})
    group = pipeline.score(answer=5, completions=["2 + 3 = 6 \ud800\nAnswer: 6"])
    assert (group.steps[0][1], group.scores, group.extracted, group.errors) == (
        "Answer: 6",
        [[0]],
        ["6"],
        [None],
    )


def test_arrays_stand_for_lists():
    arrays = {key: np.array(value) for key, value in GROUP.items()}
    pipeline = progrs.Pipeline()
    group = pipeline.score(**arrays)
    assert group == pipeline.score(**GROUP)
    assert pipeline.advantages(np.array(group.correct), np.array(group.process)) == group.advantages


def test_a_config_is_a_file_or_a_preset():
    Path("mine.toml").write_text('extends = "ablations/no-centering"\n[reward.scorer]\ntype = "recorded"')
    assert progrs.Pipeline(Path("mine.toml")).score(**GROUP).centered == pytest.approx([0.9, 0.7, 0.1])
    preset = progrs.Pipeline("ablations/dr-grpo", {"reward.scorer.type": "recorded"})
    assert preset.score(answer=4, completions=["4", "5"]).advantages == [0.5, -0.5]


def test_without_monitoring_an_outcome_only_pipeline_runs_no_scorer():
    group = progrs.Pipeline(overrides={"reward.lambda_prm": 0}, monitor=False).score(**GROUP)
    assert group.process == [0, 0, 0]


def test_a_bad_config_is_refused_with_its_place():
    Path("typo.toml").write_text("[reward]\nlamda_prm = 1")
    for arguments, message in [
        (["typo.toml"], "typo.toml:2.*did you mean `lambda_prm`"),
        (["absent.toml"], "there is no file absent.toml"),
        ([None, {"reward.coherence.windows": [0]}], "reward.coherence.windows"),
        ([None, {"reward.lambda_prm": None}], "reward.lambda_prm: .*None"),
        ([None, {"plugins": [Path("absent.so")]}], "absent.so could not be loaded"),
    ]:
        with pytest.raises(progrs.ConfigError, match=message):
            progrs.Pipeline(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"completions": "Answer: 4"}, "`completions` must be a list"),
        ({"completions": ["a", None, "c"]}, r"`completions\[1\]`"),
        ({"scores": [[0.5]]}, "`scores` has 1 items, but `completions` has 3"),
        ({"scores": [0.5, 0.5, 0.5]}, r"`scores\[0\]`"),
        ({"penalties": [0, 1e9, 0]}, r"`penalties\[1\]`"),
        ({"columns": [1]}, "`columns` must be a mapping"),
    ],
)
def test_a_bad_group_is_named(change, message):
    with pytest.raises(ValueError, match=r"^groups\[1\]: " + message):
        progrs.Pipeline().score_all([GROUP, GROUP | change])


def test_bad_halves_are_refused():
    for arguments, message in [
        (([True], [1.5]), r"`process\[0\]` is 1.5"),
        (([True], [float("nan")]), r"`process\[0\]` is nan"),
        (([0.5], [0.5]), r"`correct\[0\]`"),
        (([True, False], [0.5]), "`process` has 1 items"),
        (([True], [0.5], [float("inf")]), r"`penalties\[0\]`"),
    ]:
        with pytest.raises(ValueError, match=message):
            progrs.Pipeline().advantages(*arguments)


@pytest.mark.parametrize("scores", [[1.5], [0.5, float("nan")], None])
def test_a_failed_rollout_stops_the_call_or_leaves_its_group(scores):
    broken = GROUP | {"scores": [[0.9], scores, [0.1]]}
    with pytest.raises(
        progrs.ComponentError, match=r"groups\[300\]: the scorer `recorded` failed on rollout 2"
    ):
        progrs.Pipeline().score_all([GROUP] * 300 + [broken])

    pipeline = progrs.Pipeline(overrides=EXCLUDE)
    group = pipeline.score(**broken)
    first, last = pipeline.score(answer=4, completions=["4", "6"], scores=[[0.9], [0.1]]).advantages
    assert group.advantages == pipeline.advantages(group.correct, group.process) == [first, 0, last]
    assert group.correct == [True, None, False] and "is not in [0, 1]" in group.errors[1]


def test_warnings_reach_pythons_logging(caplog):
    progrs.Pipeline(overrides={"reward.lambda_prm": 2})
    [(logger, level, message)] = caplog.record_tuples
    assert (logger, level) == ("progrs", logging.WARNING) and "can outrank a right one" in message
