# Hardware: a 24 GB card, such as an RTX 3090 or 4090.
# Time: not measured. The batch sizes come from the memory estimate.
# Result: not measured.

model:
  name: deepseek-ai/DeepSeek-R1-Distill-Llama-8B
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
  max_new_tokens: 3072
  learning_rate: 2e-5
  warmup_steps: 10
  loss: grpo
  kl: 0.001
  checkpoint_every: 10
eval:
  problems: 700
  every: 40
engine:
  vllm_memory: 0.7
  micro_batch_tokens: 4096
  sample_batch: 8
