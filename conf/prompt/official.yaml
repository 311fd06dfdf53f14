name: official
path: null # a checkout of LiveCodeBench; null finds an installed copy
