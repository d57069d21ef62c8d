model:
  name: model
  precision: 16bit
motivation: suboptimal
task:
  name: countdown
  file: []
  test_file: []
  train_problems: 10
  numbers:
  - 3
  - 4
  min_number: 1
  max_number: 99
  min_target: 10
  max_target: 100
  partial_credit: false
  seed: 0
prompt:
  system: Solve.
  prefill: <think>
  examples: []
  template: auto
  stop_at_answer: auto
lora:
  rank: 1
  alpha: 32
train:
  steps: 1
  seed: 0
  prompts_per_step: 2
  group_size: 4
  max_new_tokens: 10
  temperature: 1.0
  learning_rate: 0.01
  warmup_steps: 0
  max_grad_norm: 1.0
  loss: grpo
  kl: 0.001
  skip_tied: false
  replace_tied: 0
  motivation_share: 1.0
  motivation_fade_steps: 0
  checkpoint_every: 0
  checkpoint_minutes: 15.0
  report_to: []
eval:
  problems: 2
  samples: 1
  temperature: 0.0
  every: 25
  validation_problems: 0
  motivations: []
engine:
  backend: transformers
  dtype: float32
  vllm: true
  vllm_memory: 0.6
  gradient_checkpointing: true
  micro_batch_tokens: 8192
  sample_batch: 64
