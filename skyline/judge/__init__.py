"""Holding an inference method against the skyline."""
