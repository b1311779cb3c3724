"""The real TRL, on a tiny model."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from support import command

import progrs

trl = pytest.importorskip("trl")
trl_run = pytest.importorskip("trl_run")

RANDOM = {"reward.scorer.type": "random", "reward.verifier": {"type": "regex", "pattern": "e"}}


def by_problem(seen):
    groups = defaultdict(list)
    for rollout in seen:
        groups[rollout["problem"]].append(rollout)
    return list(groups.values())


def as_row(group):
    problem = group[0]["problem"]
    return {
        "problem": problem,
        "answer": trl_run.GOLDS[problem],
        "completions": [r["completion"] for r in group],
    }


def test_two_processes_train_on_the_advantages_of_progrs_score():
    Path("reward.toml").write_text(trl_run.CONFIG)
    world = {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [os.environ | world | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    processes = [
        subprocess.Popen([sys.executable, trl_run.__file__, "reward.toml"], env=env) for env in ranks
    ]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in "01")
    assert first["weights"] == second["weights"] and first["weights"]["moved"] > 0

    groups = by_problem(first["seen"] + second["seen"])
    assert sorted(map(len, groups)) == [2] * 6 + [4] * 6
    lines = command("score", map(as_row, groups), "--config", "reward.toml")
    for group, line in zip(groups, lines, strict=True):
        assert [rollout["advantage"] for rollout in group] == pytest.approx(line["advantages"], abs=1e-6)

    spanning = [group for group in groups if group[0]["trains"] and len({r["rank"] for r in group}) == 2]
    assert len(spanning) == 2 and all(any(rollout["advantage"] for rollout in group) for group in spanning)
    assert {frozenset(line["correct"]) for line in lines} >= {frozenset([True, False]), frozenset([False])}
    last_step = [rollout["advantage"] for run in (first, second) for rollout in run["seen"][6:12]]
    assert sorted(first["logged"]) == pytest.approx(sorted(last_step), abs=1e-6)


def test_other_rewards_are_penalties_and_a_missing_gold_trains_nothing():
    def length(completions, **_):
        return [len(completion) for completion in completions]

    golds = zip(trl_run.PROBLEMS, [None, "e"], strict=False)
    rows = [
        {"prompt": f"Q: {problem}", "problem": problem, "key": {"letter": gold}} for problem, gold in golds
    ]
    pipeline = progrs.Pipeline(overrides=RANDOM)
    trainer = trl_run.trainer(pipeline, rows, length, "key.letter", reward_weights=[-0.01])
    trainer.train()

    skipped, group = sorted(by_problem(trainer.seen), key=lambda group: group[0]["problem"])
    assert [rollout["advantage"] for rollout in skipped] == [0] * 4
    row = as_row(group)
    expected = pipeline.score(**row, penalties=[-0.01 * len(text) for text in row["completions"]]).advantages
    assert [rollout["advantage"] for rollout in group] == pytest.approx(expected, abs=1e-5)
    steps = trainer.state.log_history[:2]
    assert sorted(step["rewards/excluded"] for step in steps) == [0, 1]
    assert {"rewards/outcome/mean", "rewards/process/mean", "rewards/length/mean"} <= steps[0].keys()


def test_a_data_set_without_golds_is_refused():
    with pytest.raises(ValueError, match="no column is recognised as the answer.*`answer_column`"):
        trl_run.trainer(progrs.Pipeline(overrides=RANDOM), [{"prompt": "1 + 1", "result": "2"}]).train()


@pytest.mark.parametrize(
    "setting", [{"scale_rewards": "none"}, {"multi_objective_aggregation": "normalize_then_sum"}]
)
def test_settings_that_would_do_nothing_are_refused(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))}.* has no effect"):
        trl_run.trainer(progrs.Pipeline(), **setting)


def test_sampling_keys_that_trl_ignores_are_pointed_out():
    with pytest.warns(UserWarning, match="rollout.length_penalty has no effect in TRL"):
        trl_run.trainer(progrs.Pipeline(overrides={"rollout.length_penalty": True}))


def test_an_untested_version_needs_consent(monkeypatch):
    monkeypatch.setattr(trl, "__version__", "1.99.0")
    with pytest.raises(RuntimeError, match="tested with trl 1.21.0, and this is 1.99.0"):
        trl_run.trainer(progrs.Pipeline())
    monkeypatch.setenv("PROGRS_ALLOW_UNTESTED", "1")
    with pytest.warns(RuntimeWarning, match="this is 1.99.0"):
        trl_run.trainer(progrs.Pipeline())


@pytest.mark.parametrize("hook", ["_calculate_rewards", "_generate_and_score_completions"])
def test_a_trl_that_passes_a_hook_by_is_stopped(monkeypatch, hook):
    trainer = trl_run.trainer(progrs.Pipeline(overrides=RANDOM))
    monkeypatch.setattr(trl_run.Watched, hook, getattr(trl.GRPOTrainer, hook), raising=False)
    with pytest.raises(RuntimeError, match="would not train on PROGRS"):
        trainer.train()
    assert not trainer.seen


def test_components_see_cut_off_rollouts_and_reasoning_that_the_template_opened():
    seen = []

    def verifier(rollout):
        seen.append(rollout)
        return False

    pipeline = progrs.Pipeline(overrides={"reward.scorer.type": "random"}, verifier=verifier)
    trainer = trl_run.trainer(pipeline, max_steps=1, max_completion_length=3)
    trainer.processing_class.chat_template = "{{ messages[-1].content }}<think>"
    trainer.train()
    assert len(seen) == 4 and all(rollout.completion.startswith("<think>") for rollout in seen)
    clipped = trainer.state.log_history[0]["completions/clipped_ratio"]
    assert sum(rollout.cut_off for rollout in seen) / 4 == clipped > 0
