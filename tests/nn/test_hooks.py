import pytest

import workbench as wb
from workbench import nn


class Scale(nn.Module):
    def forward(self, x, by=2.0):
        return x * by


def test_forward_hooks_change_values_in_order_until_removed():
    layer = Scale()
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_hook(lambda module, args, output: output + 10),
        layer.register_forward_hook(lambda module, args, output: -output, prepend=True),
    ]
    assert layer(1.0) == 6 and layer.forward(1.0) == 2
    for handle in handles:
        handle.remove()
    assert layer(1.0) == 2


def test_hooks_with_keyword_arguments():
    layer = Scale()
    layer.register_forward_pre_hook(
        lambda module, args, kwargs: (args, {"by": 5}), with_kwargs=True
    )
    layer.register_forward_hook(lambda module, args, kwargs, out: (out, kwargs), with_kwargs=True)
    assert layer(1) == (5, {"by": 5})


def test_only_always_call_hooks_run_after_a_failure():
    layer, calls = Scale(), []
    layer.register_forward_hook(lambda *args: calls.append("plain"))
    layer.register_forward_hook(lambda *args: calls.append("always"), always_call=True)
    with pytest.raises(TypeError):
        layer(None)
    assert calls == ["always"]


def test_a_global_hook_sees_every_module():
    seen = []
    with nn.modules.module.register_module_forward_hook(
        lambda module, *_: seen.append(type(module))
    ):
        nn.Sequential(Scale())(1)
    Scale()(1)
    assert seen == [Scale, nn.Sequential]


def test_backward_hooks_see_and_replace_gradients():
    layer, seen, x = Scale(), [], wb.ones(2, requires_grad=True)

    def hook(module, grad_input, grad_output):
        seen.append((grad_input[0].tolist(), grad_input[1], grad_output[0].tolist()))
        return grad_input[0] + 1, None

    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 10,))
    layer.register_full_backward_hook(hook)
    (layer(x, 3.0) + x).sum().backward()
    assert seen == [([30, 30], None, [10, 10])]
    assert x.grad.tolist() == [32, 32]


def test_a_backward_hook_runs_when_only_the_weights_need_gradients():
    layer, seen = nn.Linear(2, 1), []
    layer.register_full_backward_hook(lambda module, inputs, outputs: seen.append(inputs))
    layer(wb.ones(2)).backward()
    assert seen == [(None,)]


def test_backward_hooks_beside_in_place_layers():
    model, seen = nn.Sequential(Scale(), nn.ReLU(inplace=True)), []
    for layer in model:
        layer.register_full_backward_hook(
            lambda module, inputs, outputs: seen.append(inputs[0].tolist())
        )
    x = wb.tensor([-1.0, 1.0], requires_grad=True)
    model(x).sum().backward()
    assert seen == [[0, 1], [0, 2]] and x.grad.tolist() == [0, 2]
    y = x * 1
    model[1](y)
    assert y.tolist() == [0, 1]


def test_a_backward_hook_may_not_change_a_shape():
    layer = Scale()
    layer.register_full_backward_hook(lambda *args: (wb.ones(3, 2),))
    with pytest.raises(RuntimeError, match="changed a gradient"):
        layer(wb.ones(2, requires_grad=True)).sum().backward()
