id: meta-llama/Llama-3.2-1B-Instruct
label: Llama-3.2 1B Instruct
chat: true
context: 131072
official_style: LLaMa3
gpus: 1
memory_gb: 32
