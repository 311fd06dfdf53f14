name: release_v1 # 400 problems
