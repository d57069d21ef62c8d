# Hardware: a 15 GB T4 or better. On an 8 GB card add
#   --set engine.vllm=false --set engine.micro_batch_tokens=2048 --set engine.sample_batch=32
# Time: not measured. The batch sizes come from the memory estimate.
# Result: not measured. docs/backends.md has three steps of this preset on another model, on a CPU.

model:
  name: Qwen/Qwen2.5-1.5B-Instruct
  precision: nf4
motivation: ground-truth
task:
  name: countdown
lora:
  rank: 16
  alpha: 32
train:
  steps: 300
  prompts_per_step: 8
  group_size: 8
  max_new_tokens: 512
  learning_rate: 2e-5
  warmup_steps: 10
  loss: grpo
  kl: 0.001
  checkpoint_every: 10
eval:
  problems: 256
  every: 25
engine:
  vllm_memory: 0.6
  micro_batch_tokens: 8192
