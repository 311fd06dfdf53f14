name: release_v4 # 713 problems
