"""Everything that needs torch: `commands` use `train`, which uses `backends`, which use `cpu`.

Unsloth must be imported before transformers, peft and trl. So no package here imports anything itself, and a command
imports `train` and the backends only after `hardware.set_up`.
"""
