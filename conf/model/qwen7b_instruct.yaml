id: Qwen/Qwen2.5-Coder-7B-Instruct
label: Qwen2.5-Coder 7B Instruct
chat: true
context: 32768
official_style: CodeQwenInstruct
gpus: 1
memory_gb: 48
