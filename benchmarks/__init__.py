"""Measurements of speed, start-up time and memory, taken beside PyTorch."""
