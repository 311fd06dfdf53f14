"""Prompts, code extraction, the Sampler protocol and its back ends."""
