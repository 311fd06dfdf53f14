"""Estimates and their intervals, from counts per problem. NumPy only."""
