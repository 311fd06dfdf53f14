"""All that knows Weights & Biases."""
