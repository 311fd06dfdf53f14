_target_: skyline.potentials.NoError
require_callable: false # true rejects code that has nothing to call
