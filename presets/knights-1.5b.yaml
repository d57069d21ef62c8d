# Hardware: a 15 GB T4 or better.
# Time: not measured. The batch sizes come from the memory estimate.
# Result: not measured.

model:
  name: deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B
  precision: nf4
motivation: ground-truth
task:
  name: knights
lora:
  rank: 16
  alpha: 32
train:
  steps: 280
  prompts_per_step: 8
  group_size: 8
  max_new_tokens: 3072
  learning_rate: 2e-5
  warmup_steps: 10
  loss: grpo
  kl: 0.001
  checkpoint_every: 10
eval:
  problems: 350
  every: 40
engine:
  vllm_memory: 0.55
  micro_batch_tokens: 4096
  sample_batch: 32
