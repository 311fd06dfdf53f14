"""The two ways to run a program: as the official evaluator does, and as a contest judge does."""
