"""Many runs through submitit, on this machine or on Slurm."""
