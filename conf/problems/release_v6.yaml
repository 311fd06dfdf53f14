name: release_v6 # 1055 problems
