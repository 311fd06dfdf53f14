"""LiveCodeBench releases, local problem files, filters and the starter set."""
