id: deepseek-ai/deepseek-coder-6.7b-instruct
label: DeepSeek-Coder 6.7B Instruct
chat: true
context: 16384
official_style: DeepSeekCodeInstruct
gpus: 1
memory_gb: 48
