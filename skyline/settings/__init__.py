"""What a run is told to do, as typed data. Nothing here knows Hydra."""
