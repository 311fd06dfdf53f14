# log weight = max(floor, -penalty * failed public tests)
_target_: skyline.potentials.Soft
penalty: 2.0
floor: -10.0
