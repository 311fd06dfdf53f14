"""What lies on disk: the store of rollouts and outcomes, and run folders."""
