id: HuggingFaceTB/SmolLM2-360M-Instruct
label: SmolLM2 360M Instruct
chat: true
context: 8192
gpus: 0
memory_gb: 8
