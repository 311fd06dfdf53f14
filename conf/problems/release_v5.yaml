name: release_v5 # 880 problems
