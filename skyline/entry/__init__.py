"""The only code that knows Hydra, with the launcher plugin."""
