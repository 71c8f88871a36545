"""A symbol gives the same outputs, gradients and states on the CPU and on CUDA."""

import workbench as wb
from workbench import sym


def test_executors_and_modules(cuda):
    net = sym.Convolution(sym.Variable("data"), kernel=(2, 2), num_filter=2)
    net = sym.Pooling(sym.BatchNorm(net), kernel=(2, 2))
    net = sym.FullyConnected(net, num_hidden=3) + sym.ones((2, 3))
    net = sym.SoftmaxOutput(net, sym.Variable("label"), normalization="valid")
    cpu, gpu = (net.simple_bind(place, data=(2, 1, 3, 3)) for place in ("cpu", "cuda"))
    values = {name: wb.rand_like(x) for name, x in (cpu.arg_dict | cpu.aux_dict).items()}
    for run in (cpu, gpu):
        run.copy_params_from(values)
        run.forward(is_train=True, label=[2, 0])
        run.backward()
    module = net.to_module(values).cuda()
    found = [module(values["data"].cuda()), *gpu.outputs, *gpu.grad_arrays, *gpu.aux_arrays]
    assert all(x.is_cuda for x in found)
    expected = [*cpu.outputs * 2, *cpu.grad_arrays, *cpu.aux_arrays]
    wb.testing.assert_close([x.cpu() for x in found], expected, rtol=1e-4, atol=1e-4)
