"""A graded table of rollouts, and the figures that follow from it."""
