"""GRPO training. In reading order:

step.py           one step, from top to bottom
rollouts.py       from problems to judged rollouts
sampler_gap.py    how far the sampler is from the trainer, and the correction for it
recorder.py       metrics, checkpoints and evaluations after each step
warm_start.py     supervised steps before GRPO
run.py            loads the model and runs the steps; preflight.py checks the set-up first
settings.py       TRL's arguments
trl_internals.py  every private member of TRL that we rely on
"""
