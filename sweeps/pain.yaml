# A W&B sweep of the scorer; docs/clusters.md has the commands. Its objective is the kappa on
# validation animals, never a test metric.
program: train.py
method: bayes
metric: {name: val/kappa, goal: maximize}
parameters:
  pain.network.lr: {distribution: log_uniform_values, min: 0.002, max: 0.05}
  pain.network.penalty: {distribution: log_uniform_values, min: 0.01, max: 3.0}
  pain.top_weight: {values: [1.0, 2.0, 4.0]}
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - --data=${envvar:EQUINET_DATA}
  - --config=${envvar:EQUINET_CONFIG}
  - --stages=[pain]
  - --wandb.project=${envvar:WANDB_PROJECT}
  - ${args}
