# Hardware: a 24 GB card, such as an RTX 3090 or 4090.
# Time: not measured. The batch sizes come from the memory estimate.
# Result: not measured. The paper's Table 2, with full fine-tuning: mean pass@1 of 0.33 with RLVR, 0.37 with MeRF.

model:
  name: Qwen/Qwen2.5-7B
  precision: nf4
motivation: ground-truth
task:
  name: math
prompt:
  # This is a base model: its tokenizer has a chat template, but it was not trained on one.
  template: plain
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
  problems: 600
  samples: 8
  temperature: 1
  every: 70
engine:
  vllm_memory: 0.6
  micro_batch_tokens: 4096
  sample_batch: 16
