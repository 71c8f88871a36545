"""A convolutional GAN that draws digits: `python -m examples.gan [--compile]`."""

import sys

from sklearn.datasets import load_digits

import workbench as torch
from workbench import nn, optim

LATENT = 16


def initialize(module):
    if isinstance(module, (nn.Conv2d, nn.ConvTranspose2d)):
        nn.init.normal_(module.weight.data, 0.0, 0.02)


def train(steps=600, batch_size=64, compile=False):
    """The generator, and each step's losses for the discriminator and the generator."""
    images = torch.tensor(load_digits().images, dtype=torch.float32)[:, None] / 8 - 1
    generator = nn.Sequential(
        nn.ConvTranspose2d(LATENT, 32, 4, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(True),
        nn.ConvTranspose2d(32, 1, 4, 2, 1),
        nn.Tanh(),
    ).apply(initialize)
    discriminator = nn.Sequential(
        nn.Conv2d(1, 32, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(32, 1, 4)
    ).apply(initialize)
    criterion = nn.BCEWithLogitsLoss()
    optimizer_g = optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.999))
    optimizer_d = optim.Adam(discriminator.parameters(), lr=2e-3, betas=(0.5, 0.999))

    def step(real):
        label = torch.full((real.size(0),), 1.0)
        fake = generator(torch.randn(real.size(0), LATENT, 1, 1))

        discriminator.zero_grad()
        on_real = criterion(discriminator(real).view(-1), label)
        on_real.backward()
        on_fake = criterion(discriminator(fake.detach()).view(-1), label.fill_(0))
        on_fake.backward()
        optimizer_d.step()

        generator.zero_grad()
        loss_g = criterion(discriminator(fake).view(-1), label.fill_(1))
        loss_g.backward()
        optimizer_g.step()
        return on_real + on_fake, loss_g

    if compile:
        step = torch.compile(step)
    losses = []
    for _ in range(steps):
        loss_d, loss_g = step(images[torch.randint(len(images), (batch_size,))])
        losses.append((loss_d.item(), loss_g.item()))
    return generator, losses


if __name__ == "__main__":
    torch.manual_seed(0)
    generator, losses = train(compile="--compile" in sys.argv)
    print("discriminator loss {:.2f}, generator loss {:.2f}".format(*losses[-1]))
    with torch.no_grad():
        digits = generator.eval()(torch.randn(8, LATENT, 1, 1)).squeeze(1)
    for row in torch.hstack(list(digits)):
        print("".join(" .+#@"[int((pixel + 1) * 2.49)] for pixel in row))
