"""The back ends. Each imports its heavy library only when it is opened."""
