"""Executing programs: the harnesses, the sandbox and the pool of workers."""
