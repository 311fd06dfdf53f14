name: default
# true begins a chat model's reply with a code fence and the starter code, and stops at the next fence.
code_only: false
