name: release_latest # the same as release_v6
