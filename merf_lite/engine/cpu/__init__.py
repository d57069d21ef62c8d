"""Tuning for CPUs. Results equal the plain computation's within rounding, and none of it runs on a GPU."""
