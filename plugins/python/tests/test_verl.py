"""The real verl's reward manager and advantage entry point. Nothing here needs a GPU."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from support import FIXTURES, ROOT, command

# Ray reads these when it is imported. The second keeps its servers on the loopback interface.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

verl = pytest.importorskip("verl")
hooks = pytest.importorskip("progrs.verl")
ray, torch, omegaconf = map(pytest.importorskip, ["ray", "torch", "omegaconf"])

EXAMPLES = ROOT / "plugins/python/examples"
CONFIG = f"""
[reward]
lambda_prm = 0.8
scorer = {{ type = "prm", model = {json.dumps(str(FIXTURES / "prms/qwen"))}, precision = "f32" }}
"""


@pytest.fixture
def configure(monkeypatch):
    def write(text):
        Path("reward.toml").write_text(text)
        monkeypatch.setenv("PROGRS_CONFIG", str(Path("reward.toml").absolute()))

    return write


def estimate(scores, index, config=None):
    rewards = torch.tensor(scores, dtype=torch.float32).unsqueeze(-1)
    advantages, _ = hooks.compute_advantages(rewards, torch.ones_like(rewards), index=index, config=config)
    return advantages.squeeze(-1).tolist()


def test_a_ray_worker_gives_our_advantages_for_a_shuffled_and_padded_batch(configure, monkeypatch):
    def in_worker(config, model, rollouts):
        """What verl's trainer does between sampling and the update. It never names progrs."""
        import asyncio

        import numpy as np
        import torch
        from verl import DataProto
        from verl.trainer.ppo.core_algos import get_adv_estimator_fn
        from verl.trainer.ppo.padding_utils import construct_minimal_padding_template
        from verl.trainer.ppo.reward import load_reward_manager
        from verl.trainer.ppo.v1.utils import compute_advantage_for_multi_trajectories
        from verl.utils import hf_tokenizer

        # The estimator's worker loads no reward function, so the entry point alone must have registered it.
        get_adv_estimator_fn(config.algorithm.adv_estimator)
        tokenizer = hf_tokenizer(model)

        async def reward(manager, rollout):
            if rollout is None:
                sample, _ = construct_minimal_padding_template({}, {}, tokenizer.eos_token_id)
                return "padding", sample["response_mask"], sample["rm_scores"]
            ids = torch.tensor([tokenizer.encode(rollout["text"]) + [tokenizer.eos_token_id]])
            tensors = {"prompts": ids[:, :0], "responses": ids, "attention_mask": torch.ones_like(ids)}
            data = DataProto.from_dict(
                tensors, {key: np.array([cell]) for key, cell in rollout["row"].items()}
            )
            score = (await manager.run_single(data))["reward_score"]
            return rollout["uid"], torch.ones_like(ids[0]), manager.assemble_rm_scores(data, [score])[0]

        async def reward_all():
            manager = load_reward_manager(config, tokenizer)
            return await asyncio.gather(*(reward(manager, rollout) for rollout in rollouts))

        uids, *columns = zip(*asyncio.run(reward_all()), strict=True)
        masks, rewards = (torch.nn.utils.rnn.pad_sequence(rows, batch_first=True) for rows in columns)
        batch = DataProto.from_dict(
            {"response_mask": masks, "token_level_rewards": rewards}, {"uid": np.array(uids, dtype=object)}
        )
        keys = [f"{uid}_{row}_0" for row, uid in enumerate(uids)]
        estimator = config.algorithm.adv_estimator
        batch = compute_advantage_for_multi_trajectories(
            batch, keys, estimator, config=config.algorithm
        ).batch
        return batch["advantages"], batch["returns"], masks

    # The example's own data and configuration, as verl composes and checks it.
    from pyarrow import parquet
    from verl.utils.config import validate_config

    draw = random.Random(0)
    groups = [
        {
            "problem": f"What is {number} + 1?",
            "answer": str(number + 1),
            "completions": [
                "\n\n".join(draw.choices(["Add.", "Check it.", "So"], k=draw.randint(0, 5)))
                + f"\n\nAnswer: {number + (draw.random() < number / 5)}"
                for _ in range(4)
            ],
        }
        for number in range(6)
    ]
    lines = "".join(json.dumps(group) + "\n" for group in groups).encode()
    subprocess.run([sys.executable, EXAMPLES / "verl_data.py", "train.parquet"], input=lines, check=True)
    configure(CONFIG)
    launch = [EXAMPLES / "verl_paper.sh", "--cfg", "job"]
    env = os.environ | {"DATA": os.getcwd(), "PYTHON": sys.executable}
    printed = subprocess.run(launch, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    config = omegaconf.OmegaConf.create(printed)
    validate_config(config, use_reference_policy=False, use_critic=False)

    rows = parquet.read_table(config.data.train_files).to_pylist()
    scored = command("score", groups, "--config", "reward.toml")
    assert {sum(line["correct"]) for line in scored} > {0, 4}
    rollouts = [
        {"uid": f"uid-{number}", "text": text, "row": rows[number] | {"prompt": None}, "expected": advantage}
        for number, (group, line) in enumerate(zip(groups, scored, strict=True))
        for text, advantage in zip(group["completions"], line["advantages"], strict=True)
    ] + [None] * 3
    draw.shuffle(rollouts)

    # The worker is to learn of the config from the example's `runtime_env` alone.
    monkeypatch.delenv("PROGRS_CONFIG")
    runtime_env = {"env_vars": dict(config.ray_kwargs.ray_init.runtime_env.env_vars)}
    # Ray leaves a file in the home folder.
    monkeypatch.setenv("HOME", os.getcwd())
    # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata addresses.
    with tempfile.TemporaryDirectory() as folder, mock.patch("ray._private.node.Node.start_api_server"):
        sizes = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20}
        with ray.init("local", include_dashboard=False, runtime_env=runtime_env, _temp_dir=folder, **sizes):
            task = ray.remote(in_worker).remote(config, str(FIXTURES / "models/qwen2"), rollouts)
            advantages, returns, masks = ray.get(task, timeout=900)

    expected = (
        torch.tensor([rollout["expected"] if rollout else 0 for rollout in rollouts]).unsqueeze(-1) * masks
    )
    assert len(set(masks.sum(dim=-1).tolist())) > 5
    torch.testing.assert_close(advantages, expected, atol=1e-6, rtol=0)
    assert torch.equal(advantages, returns)


def test_the_examples_reward_config_loads(monkeypatch):
    monkeypatch.setenv("PROGRS_CONFIG", str(EXAMPLES / "verl_reward.toml"))
    assert estimate([0.2, 0.6], "aa") == pytest.approx([-0.1, 0.1])


def test_the_ends_of_the_range_survive_the_trip(configure):
    configure("")
    cases = [("4", [1.0]), ("4", []), ("5", [1.0]), ("5", [])]
    rewards = [hooks.compute_score("s", text, 4, {"problem": "p", "scores": p}) for text, p in cases]
    assert [(reward["acc"], reward["process"] > 0.99) for reward in rewards] == [
        (1, 1),
        (1, 0),
        (0, 1),
        (0, 0),
    ]
    [line] = command("score", [{"answer": 4, "completions": list("4455"), "scores": [[1], [], [1], []]}])
    assert estimate([reward["score"] for reward in rewards], "aaaa") == pytest.approx(
        line["advantages"], abs=1e-6
    )


def test_a_gold_may_be_a_struct_that_holds_the_problem(configure):
    configure(CONFIG)
    gold = {"question": "What is 2 + 2?", "solution": r"It is \boxed{4}.", "target": "4"}
    assert hooks.compute_score("s", "Answer: 4", gold) == hooks.compute_score("s", "Answer: 4", "4", gold)
    assert hooks.compute_score("s", "Answer: 4", gold)["acc"] == 1
    with pytest.raises(ValueError, match="`extra_info` has no `problem`"):
        hooks.compute_score("s", "Answer: 4", "4", {"index": 0})


def test_failed_rollouts_and_empty_golds_leave_their_group(configure):
    configure('[reward]\non_error = "exclude"')
    cases = [("4", 4, 0.9), ("4", 4, 1.5), ("4", "", 0.5), ("5", 4, 0.1)]
    scores = [
        hooks.compute_score("s", text, gold, {"problem": "p", "scores": [p]})["score"]
        for text, gold, p in cases
    ]
    first, last = estimate([scores[0], scores[3]], "aa")
    assert estimate(scores, "aaaa") == [first, 0, 0, last] and first > 1


def test_rewards_that_are_not_ours_are_noticed(configure):
    configure("")
    for scores, config, message in [
        ([2.5, 1.7], None, "1.7.* is not 2 \\* correct \\+ S"),
        ([2.5, float("nan")], None, "nan is not"),
        ([2.5, 0.5], {"use_kl_in_reward": True}, "use_kl_in_reward"),
        ([2.5, 0.5], {"norm_adv_by_std_in_grpo": False}, "norm_adv_by_std_in_grpo has no effect"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate(scores, "aa", config)
    with pytest.warns(UserWarning, match="every reward is 0 or 1"):
        estimate([0, 1], "aa")


def test_an_untested_version_stops_both_hooks(monkeypatch):
    monkeypatch.setattr(verl, "__version__", "0.10.0")
    for hook in (lambda: hooks.compute_score("s", "4", "4"), lambda: estimate([2.5], "a")):
        with pytest.raises(RuntimeError, match="tested with verl 0.9.1, and this is 0.10.0"):
            hook()


def test_reasoning_that_the_template_opened_must_be_closed(configure):
    configure("[reward]\nopen_think = true\nscorer.type = 'random'")
    texts = [r"maybe \boxed{4}, wait", r"so </think> \boxed{4}"]
    assert [hooks.compute_score("", text, "4", {"problem": "p"})["acc"] for text in texts] == [0, 1]
