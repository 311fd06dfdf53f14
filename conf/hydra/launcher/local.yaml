defaults: [skyline_schema]
where: local
