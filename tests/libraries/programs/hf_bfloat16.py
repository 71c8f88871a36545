"""A chat model in its default dtype. Libraries round differently, so each is held to float32."""

import torch
from showing import show
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(NAME)
chat = [{"role": "user", "content": "What is the capital of France?"}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
model = AutoModelForCausalLM.from_pretrained(NAME)
print(model.dtype, tokenizer.decode(model.generate(**prompt, max_new_tokens=7)[0, -7:]))
with torch.no_grad():
    rounded = model(**prompt).logits
    exact = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)(**prompt).logits
show("float32", exact)
print("bfloat16 is near it:", (rounded - exact).abs().mean().item() < 0.25)  # PyTorch: 0.18.
