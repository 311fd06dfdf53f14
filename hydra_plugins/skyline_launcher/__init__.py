"""Hydra looks for launchers only under the hydra_plugins namespace."""
