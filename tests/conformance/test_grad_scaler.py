"""`GradScaler` skips, shrinks and grows when PyTorch's does."""

import math

import pytest
import torch

import workbench as wb


def run(library, enabled):
    weight = library.ones(3, requires_grad=True)
    optimizer = library.optim.SGD([weight], lr=0.125)
    scaler = library.amp.GradScaler("cpu", growth_interval=2, enabled=enabled)
    history = []
    for index, factor in enumerate([1, 2, 1, math.inf if enabled else 1, 1, 1, 1]):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        if index % 2:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        scaler.load_state_dict(scaler.state_dict())
        history.append((weight.tolist(), scaler.get_scale(), scaler.state_dict()))
    return history


@pytest.mark.parametrize("enabled", [True, False])
def test_a_run_with_an_overflow(enabled):
    assert run(wb, enabled) == run(torch, enabled)
