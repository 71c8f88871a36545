"""Running a layer or function here and in PyTorch, and comparing outputs and gradients."""

import numpy as np
import torch

import workbench as wb
from workbench import nn


def translated(value, seen):
    """PyTorch's arguments as ours. `seen` maps each of its tensors to the one copy made of it."""
    if isinstance(value, torch.Tensor):
        if value not in seen:
            copy = wb.tensor(value.detach().resolve_conj().numpy())
            seen[value] = copy.requires_grad_(value.requires_grad)
        return seen[value]
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return nn.utils.rnn.PackedSequence(*translated(tuple(value), seen))
    if isinstance(value, tuple | list):
        parts = [translated(each, seen) for each in value]
        return parts if isinstance(value, list) else tuple(parts)
    if isinstance(value, dict):
        return {key: translated(each, seen) for key, each in value.items()}
    if isinstance(value, torch.dtype):
        return getattr(wb, str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return str(value)
    if value in (torch.nn.functional.gelu, torch.nn.functional.relu):
        return getattr(nn.functional, value.__name__)
    return value


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [] if value is None else [value]


def assert_close(ours, theirs, label, tolerance):
    expected = theirs.detach().resolve_conj().numpy()
    np.testing.assert_allclose(
        ours.detach().numpy(), expected, *tolerance, err_msg=label, strict=True
    )


def assert_same_results(ours, theirs, pairs):
    """Compare two results, and their gradients by each tensor in `pairs` (theirs to ours)."""
    outputs = list(zip(tensors_in(ours), tensors_in(theirs), strict=True))
    is_double = all(output.dtype is not torch.float32 for _, output in outputs)
    tolerance = (1e-6, 1e-7) if is_double else (1e-3, 2e-4)
    for index, (our, their) in enumerate(outputs):
        assert_close(our, their, f"output {index}", tolerance)
    sources = [each for each in pairs if each.requires_grad]
    outputs = [(our, their) for our, their in outputs if their.requires_grad and their.numel()]
    if not outputs or not sources:
        return
    our_outputs, their_outputs = zip(*outputs, strict=True)
    seeds = [torch.randn_like(each) for each in their_outputs]
    expected = torch.autograd.grad(their_outputs, sources, seeds, materialize_grads=True)
    found = wb.autograd.grad(
        our_outputs,
        [pairs[each] for each in sources],
        translated(seeds, {}),
        materialize_grads=True,
    )
    for index, (our, their) in enumerate(zip(found, expected, strict=True)):
        assert_close(our, their, f"gradient {index}", tolerance)


def assert_same_layer(ours, theirs, *args, **kwargs):
    """Give our layer their weights; then compare outputs, gradients and updated buffers."""
    ours.load_state_dict(translated(dict(theirs.state_dict()), {}))
    ours.train(theirs.training)
    pairs = {}
    our_args, our_kwargs = translated((args, kwargs), pairs)
    pairs |= dict(zip(theirs.parameters(), ours.parameters(), strict=True))
    assert_same_results(ours(*our_args, **our_kwargs), theirs(*args, **kwargs), pairs)
    for (name, our), their in zip(
        ours.state_dict().items(), theirs.state_dict().values(), strict=True
    ):
        assert_close(our, their, name, (1e-4, 1e-5))


def assert_same_function(name, *args, **kwargs):
    pairs = {}
    our_args, our_kwargs = translated((args, kwargs), pairs)
    ours = getattr(nn.functional, name)(*our_args, **our_kwargs)
    assert_same_results(ours, getattr(torch.nn.functional, name)(*args, **kwargs), pairs)
