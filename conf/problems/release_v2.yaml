name: release_v2 # 511 problems
