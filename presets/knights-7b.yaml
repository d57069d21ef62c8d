# Hardware: a 24 GB card, such as an RTX 3090 or 4090.
# Time: not measured. The batch sizes come from the memory estimate.
# Result: not measured. The paper's Table 1, with full fine-tuning: 0.13 untrained, 0.51 with RLVR, 0.63 with MeRF.

model:
  name: Qwen/Qwen2.5-7B-Instruct
  precision: nf4
motivation: ground-truth
task:
  name: knights
lora:
  rank: 32
  alpha: 64
train:
  steps: 280
  prompts_per_step: 16
  group_size: 8
  max_new_tokens: 2048
  learning_rate: 2e-5
  warmup_steps: 10
  loss: grpo
  kl: 0.001
  checkpoint_every: 10
eval:
  problems: 700
  every: 40
engine:
  vllm_memory: 0.6
  micro_batch_tokens: 4096
  sample_batch: 32
