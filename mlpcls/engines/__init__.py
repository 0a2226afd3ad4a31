"""Faster equivalents of the Runner's loop, which train all members at once: compiled for a CPU, batched for a GPU."""
