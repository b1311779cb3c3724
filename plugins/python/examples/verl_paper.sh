#!/usr/bin/env bash
# The paper's PROGRS-8 in verl, on a running Ray cluster of GPU nodes. Run it on the head node:
#
#     DATA=/shared/data PROGRS_CONFIG=/shared/verl_reward.toml ./verl_paper.sh [HYDRA_OVERRIDE]...
#
# Every node needs verl, progrs and both paths. The values are those of configs/progrs.toml, which says
# which are the paper's. verl accepts this configuration, but it has not been run on GPUs.
set -euo pipefail

data=${DATA:?name the folder with train.parquet and math500.parquet}
config=${PROGRS_CONFIG:?name the reward config by its absolute path}

progrs=(
    algorithm.adv_estimator=progrs
    algorithm.use_kl_in_reward=False
    reward.custom_reward_function.path=pkg://progrs.verl
    reward.custom_reward_function.name=compute_score
    "+ray_kwargs.ray_init.runtime_env.env_vars.PROGRS_CONFIG='$config'"
)
sampling=(
    "data.train_files='$data/train.parquet'"
    "data.val_files='$data/math500.parquet'"
    data.train_batch_size=16
    data.max_prompt_length=1024
    data.max_response_length=3072
    data.filter_overlong_prompts=True
    actor_rollout_ref.model.path=Qwen/Qwen2.5-Math-1.5B
    actor_rollout_ref.rollout.name=vllm
    actor_rollout_ref.rollout.n=8
    actor_rollout_ref.rollout.temperature=1.0
    actor_rollout_ref.rollout.tensor_model_parallel_size=1
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=4
)
update=(
    actor_rollout_ref.actor.ppo_mini_batch_size=16
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4
    actor_rollout_ref.actor.clip_ratio_low=0.2
    actor_rollout_ref.actor.clip_ratio_high=0.28
    actor_rollout_ref.actor.loss_agg_mode=token-mean
    actor_rollout_ref.actor.use_kl_loss=False
    actor_rollout_ref.actor.entropy_coeff=0
    actor_rollout_ref.actor.optim.lr=1e-6
    actor_rollout_ref.actor.optim.lr_warmup_steps=10
    actor_rollout_ref.actor.optim.weight_decay=0.0
)
cluster=(
    "trainer.nnodes=${NODES:-2}"
    "trainer.n_gpus_per_node=${GPUS_PER_NODE:-8}"
    trainer.total_training_steps=470
    trainer.save_freq=50
    trainer.test_freq=50
    trainer.project_name=progrs
    trainer.experiment_name=progrs-8
    "trainer.logger=[console]"
)
exec "${PYTHON:-python3}" -m verl.trainer.main_ppo \
    "${progrs[@]}" "${sampling[@]}" "${update[@]}" "${cluster[@]}" "$@"
