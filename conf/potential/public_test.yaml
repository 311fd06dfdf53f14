# Valid if at most k public tests fail.
_target_: skyline.potentials.PublicTest
