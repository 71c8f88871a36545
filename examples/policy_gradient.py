"""REINFORCE balances a pole on a cart: `python -m examples.policy_gradient [--compile]`."""

import math
import sys

import numpy as np

import workbench as torch
from workbench import nn, optim
from workbench.distributions import Categorical


def push(state, action):
    """The cart's position and speed and the pole's angle and spin, a fiftieth of a second later."""
    _, speed, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    thrust = ((10 if action else -10) + 0.05 * spin**2 * sin) / 1.1
    turn = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return state + 0.02 * np.array([speed, thrust - 0.05 * turn * cos / 1.1, spin, turn])


@torch.no_grad()
def play(policy, limit):
    """One episode's states and actions, and the discounted reward that followed each."""
    state, states, actions = torch.randn(4).numpy() / 50, [], []
    while len(states) < limit and abs(state[0]) < 2.4 and abs(state[2]) < 0.21:
        states.append(torch.from_numpy(state).float())
        actions.append(Categorical(logits=policy(states[-1])).sample())
        state = push(state, actions[-1].item())
    returns = (1 - 0.99 ** torch.arange(len(states), 0, -1)) / 0.01
    return torch.stack(states), torch.stack(actions), returns


def train(updates=40, batch_size=400, compile=False):
    """Each update's mean episode length and loss."""
    policy = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
    optimizer = optim.Adam(policy.parameters(), lr=2e-2)

    def step(states, actions, returns):
        advantage = (returns - returns.mean()) / (returns.std() + 1e-8)
        # Checking arguments reads their values, which a compiled function cannot do.
        choice = Categorical(logits=policy(states), validate_args=False)
        loss = -(choice.log_prob(actions) * advantage + 0.01 * choice.entropy()).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimizer.step()
        return loss

    if compile:
        step = torch.compile(step)
    history = []
    for _ in range(updates):
        episodes, lengths = [], []
        while sum(lengths) < batch_size:
            episodes.append(play(policy, limit=200))
            lengths.append(len(episodes[-1][0]))
        loss = step(*(torch.cat(each)[:batch_size] for each in zip(*episodes, strict=True)))
        history.append((np.mean(lengths), loss.item()))
    return history


if __name__ == "__main__":
    torch.manual_seed(0)
    for update, (length, _) in enumerate(train(compile="--compile" in sys.argv)):
        print(f"update {update:2}: the pole stays up for {length:.0f} steps of 200")
