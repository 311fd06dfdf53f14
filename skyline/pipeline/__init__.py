"""The stages of one cell: plan it, sample what is missing, grade what is missing."""
