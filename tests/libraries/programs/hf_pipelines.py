"""transformers' pipelines and models for text, images and speech, pretrained."""

import numpy as np
import transformers
from PIL import Image
from transformers import pipeline

picture = Image.effect_mandelbrot((300, 260), (-2, -1, 1, 1), 50).convert("RGB")
sentiment = pipeline(
    "sentiment-analysis", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
)
print(sentiment(["I love this course.", "The homework was dull."], batch_size=2))
print(
    pipeline("fill-mask", "distilbert/distilbert-base-uncased")(
        "Paris is the [MASK] of France.", top_k=2
    )
)
print(pipeline("image-classification", "microsoft/resnet-50")(picture, top_k=2))
tone = np.sin(np.arange(16000) / 8, dtype=np.float32)
listen = pipeline("automatic-speech-recognition", "openai/whisper-tiny")
print(listen(tone, generate_kwargs={"max_new_tokens": 3, "num_beams": 1}))

tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
text = tokenizer("translate English to German: The house is small.", return_tensors="pt")
print(tokenizer.batch_decode(model.generate(**text, num_beams=2, max_new_tokens=8)))
