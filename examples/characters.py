"""A character model with gradients derived by hand: `python -m examples.characters [--compile]`.

It learns to spell from the descriptions of scikit-learn's data sets, and invents words.
"""

import re
import sys

from sklearn import datasets

import workbench as torch
import workbench.nn.functional as F

LETTERS = ".abcdefghijklmnopqrstuvwxyz"
CONTEXT, WIDTH, HIDDEN = 3, 8, 64


def read_words():
    """Each letter of each word, and the letters before it."""
    loaders = datasets.load_iris, datasets.load_digits, datasets.load_wine, datasets.load_diabetes
    words = re.findall("[a-z]{3,}", " ".join(load().DESCR for load in loaders).lower())
    rows = []
    for word in sorted(set(words)):
        codes = [LETTERS.index(letter) for letter in "." * CONTEXT + word + "."]
        rows += [codes[i : i + CONTEXT + 1] for i in range(len(word) + 1)]
    rows = torch.tensor(rows)
    return rows[:, :-1], rows[:, -1]


def forward(parameters, x):
    C, W1, b1, W2, b2 = parameters
    embedded = C[x].view(len(x), -1)
    h = torch.tanh(embedded @ W1 + b1)
    return embedded, h, h @ W2 + b2


def backward(parameters, x, y):
    """The loss and its gradients, without autograd."""
    C, W1, _, W2, _ = parameters
    embedded, h, logits = forward(parameters, x)
    dlogits = F.softmax(logits, 1)
    dlogits[range(len(y)), y] -= 1
    dlogits /= len(y)
    dpre = (1.0 - h**2) * (dlogits @ W2.T)
    dC = torch.zeros_like(C).index_add_(0, x.flatten(), (dpre @ W1.T).view(-1, WIDTH))
    gradients = dC, embedded.T @ dpre, dpre.sum(0), h.T @ dlogits, dlogits.sum(0)
    return F.cross_entropy(logits, y), gradients


def train(steps=3000, compile=False):
    """The parameters, and each step's loss."""
    X, Y = read_words()
    parameters = [
        torch.randn(len(LETTERS), WIDTH),
        torch.randn(CONTEXT * WIDTH, HIDDEN) * (5 / 3) / (CONTEXT * WIDTH) ** 0.5,
        torch.zeros(HIDDEN),
        torch.randn(HIDDEN, len(LETTERS)) * 0.1,
        torch.zeros(len(LETTERS)),
    ]
    for p in parameters:
        p.requires_grad = True
    loss, gradients = backward(parameters, X[:32], Y[:32])
    loss.backward()
    for p, gradient in zip(parameters, gradients, strict=True):
        assert torch.allclose(gradient, p.grad, atol=1e-6), "autograd disagrees"

    @torch.no_grad()
    def step(rate):
        batch = torch.randint(0, X.shape[0], (32,))
        loss, gradients = backward(parameters, X[batch], Y[batch])
        for p, gradient in zip(parameters, gradients, strict=True):
            p.data += -rate * gradient
        return loss

    if compile:
        step = torch.compile(step)
    return parameters, [step(0.3 if i < steps / 2 else 0.03).item() for i in range(steps)]


def invent(parameters):
    codes = [0] * CONTEXT
    while len(codes) == CONTEXT or codes[-1]:
        logits = forward(parameters, torch.tensor([codes[-CONTEXT:]]))[-1]
        codes.append(torch.multinomial(F.softmax(logits, dim=1), num_samples=1).item())
    return "".join(LETTERS[code] for code in codes).strip(".")


if __name__ == "__main__":
    torch.manual_seed(0)
    parameters, losses = train(compile="--compile" in sys.argv)
    print(f"the loss fell from {losses[0]:.2f} to {torch.tensor(losses[-100:]).mean():.2f}")
    print(*(invent(parameters) for _ in range(10)))
