# Slurm where its controller answers, else this machine.
defaults: [skyline_schema]
where: auto
