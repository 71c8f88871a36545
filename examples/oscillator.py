"""A network that solves a differential equation: `python -m examples.oscillator [--compile]`.

It learns the damped oscillator u'' + 2u' + 37u = 0, u(0) = 1, u'(0) = -1 from the equation alone.
The solution is exp(-t) cos(6t).
"""

import sys

import workbench as torch
from workbench import nn


def derivative(u, t):
    return torch.autograd.grad(u, t, grad_outputs=torch.ones_like(u), create_graph=True)[0]


def train(steps=500, polish=300, compile=False):
    """The losses of Adam's steps, and the largest error once L-BFGS has polished the result."""
    net = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    start = torch.zeros(1, 1, requires_grad=True)
    grid = torch.linspace(0, 1, 64).view(-1, 1).requires_grad_(True)

    def physics_loss(t):
        u, u0 = net(t), net(start)
        speed = derivative(u, t)
        residual = derivative(speed, t) + 2 * speed + 37 * u
        boundary = (u0 - 1) ** 2 + 0.1 * (derivative(u0, start) + 1) ** 2
        return 1e-3 * torch.mean(residual**2) + boundary.squeeze()

    adam = torch.optim.Adam(net.parameters(), lr=1e-2)

    def step():
        adam.zero_grad()
        loss = physics_loss(torch.rand(64, 1, requires_grad=True))
        loss.backward()
        adam.step()
        return loss

    lbfgs = torch.optim.LBFGS(net.parameters(), max_iter=polish, line_search_fn="strong_wolfe")

    def closure():
        net.zero_grad()
        loss = physics_loss(grid)
        loss.backward()
        return loss

    if compile:
        step, closure = torch.compile(step), torch.compile(closure)
    losses = [step().item() for _ in range(steps)]
    lbfgs.step(closure)
    with torch.no_grad():
        return losses, (net(grid) - torch.exp(-grid) * torch.cos(6 * grid)).abs().max().item()


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, error = train(compile="--compile" in sys.argv)
    print(f"Adam took the loss from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"after L-BFGS, the largest error is {error:.4f}")
