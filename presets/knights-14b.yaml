# Hardware: a 24 GB card, such as an RTX 3090 or 4090.
# Time: not measured. The batch sizes come from the memory estimate.
# Result: not measured.

model:
  name: Qwen/Qwen2.5-14B-Instruct
  precision: nf4
motivation: ground-truth
task:
  name: knights
lora:
  rank: 16
  alpha: 32
train:
  steps: 280
  prompts_per_step: 16
  group_size: 8
  max_new_tokens: 1024
  learning_rate: 2e-5
  warmup_steps: 10
  loss: grpo
  kl: 0.001
  checkpoint_every: 10
eval:
  problems: 700
  every: 40
engine:
  vllm_memory: 0.8
  micro_batch_tokens: 2048
  sample_batch: 8
