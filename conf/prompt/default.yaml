name: default
code_only: false # true opens a chat model's reply with a code fence, and stops at the closing one
