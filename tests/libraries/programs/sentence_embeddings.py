"""sentence-transformers: embeddings, search and reranking, pretrained."""

from sentence_transformers import CrossEncoder, SentenceTransformer, util
from showing import show

texts = ["A cat sits on the mat.", "The stock market fell.", "A kitten rests on a rug."]
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
vectors = model.encode(texts, convert_to_tensor=True)
show("embedded", vectors, model.similarity(vectors, vectors))
print(util.semantic_search(model.encode("Where is the pet?"), vectors, top_k=2))
print(
    CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    .predict([("cat", text) for text in texts])
    .tolist()
)
