name: release_v3 # 612 problems
