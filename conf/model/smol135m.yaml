id: HuggingFaceTB/SmolLM2-135M-Instruct
label: SmolLM2 135M Instruct
chat: true
context: 8192
gpus: 0
memory_gb: 8
