"""A pretrained language model: greedy, sampled and beam search, and a pipeline."""

import torch
from showing import show
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline, set_seed

NAME = "distilbert/distilgpt2"
tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left", pad_token="<|endoftext|>")
model = AutoModelForCausalLM.from_pretrained(NAME)
prompts = tokenizer(["The best way to learn is", "Once upon"], return_tensors="pt", padding=True)
show("logits", model(**prompts).logits[:, -1])
for options in (
    {},
    {"do_sample": True, "top_k": 40, "top_p": 0.9, "temperature": 0.8, "repetition_penalty": 1.2},
    {"num_beams": 3, "no_repeat_ngram_size": 2, "num_return_sequences": 2},
):
    set_seed(0)
    print(tokenizer.batch_decode(model.generate(**prompts, max_new_tokens=8, **options)))
set_seed(1)
print(pipeline("text-generation", model, tokenizer=tokenizer)("A tensor is", max_new_tokens=6))
model.save_pretrained("saved")
again = AutoModelForCausalLM.from_pretrained("saved", dtype=torch.bfloat16)
show("tied", again.lm_head.weight is again.transformer.wte.weight, again.lm_head.weight)
