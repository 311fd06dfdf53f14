defaults: [skyline_schema]
where: slurm
