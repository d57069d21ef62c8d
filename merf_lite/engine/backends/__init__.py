"""Unsloth and transformers behind one interface, `base.Backend`: a model, its sampler and its trainer class."""
