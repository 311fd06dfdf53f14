name: starter # 24 model-written problems that ship with Skyline
