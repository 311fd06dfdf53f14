name: server
url: http://127.0.0.1:8000/v1
served_name: null # the model's id
api_key_env: OPENAI_API_KEY
