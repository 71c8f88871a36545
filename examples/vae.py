"""A variational autoencoder of handwritten digits: `python -m examples.vae [--compile]`."""

import sys

from sklearn.datasets import load_digits

import workbench as torch
import workbench.nn.functional as F
from workbench import nn, optim
from workbench.utils.data import DataLoader, TensorDataset


class VAE(nn.Module):
    def __init__(self, hidden=128, latent=8):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(64, hidden), nn.ReLU(inplace=True))
        self.mean, self.log_variance = nn.Linear(hidden, latent), nn.Linear(hidden, latent)
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, 64), nn.Sigmoid()
        )

    def forward(self, x):
        h = self.encoder(x)
        mean, log_variance = self.mean(h), self.log_variance(h)
        z = mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance)
        return self.decoder(z).view_as(x), mean, log_variance


def train(epochs=20, examples=None, compile=False):
    """Each epoch's negative evidence lower bound, for one image."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    images = torch.from_numpy(load_digits().images[:examples]).float().unsqueeze(1) / 16
    loader = DataLoader(TensorDataset(images), batch_size=64, shuffle=True)
    model = VAE().to(device)
    optimizer = optim.Adam(model.parameters(), lr=3e-3)

    def step(x):
        optimizer.zero_grad()
        decoded, mean, log_variance = model(x)
        divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
        loss = F.binary_cross_entropy(decoded, x, reduction="sum") + divergence
        loss.backward()
        optimizer.step()
        return loss

    if compile:
        step = torch.compile(step)
    return [sum(step(x.to(device)).item() for (x,) in loader) / len(images) for _ in range(epochs)]


if __name__ == "__main__":
    torch.manual_seed(0)
    for epoch, loss in enumerate(train(compile="--compile" in sys.argv)):
        print(f"epoch {epoch:2}: loss {loss:.2f}")
