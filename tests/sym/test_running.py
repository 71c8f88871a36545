"""Executors, and symbols as modules."""

import copy
import pickle

import pytest

import workbench as wb
from workbench import sym
from workbench.nn import functional as F
from workbench.testing import assert_close

x, y = sym.variables("x y")


def test_gradient_requests():
    run = (x * y).simple_bind("cpu", grad_req={"x": "add", "y": "write"}, x=(2,))
    for _ in range(2):
        run.forward(is_train=True, x=[1, 2], y=[3, 4])
        run.backward()
    assert [grad.tolist() for grad in run.grad_arrays] == [[6, 8], [1, 2]]
    assert (x * y).simple_bind("cpu", grad_req=["null", "write"], x=(2,)).grad_dict["x"] is None


def test_variables_of_one_name_share_a_tensor_and_add_their_gradients():
    run = (x * sym.Variable("x")).simple_bind("cpu", x=(1,))
    with wb.no_grad():
        assert run.forward(x=[3])[0].tolist() == [9]
        run.backward(wb.ones(1))
    assert run.grad_dict["x"].tolist() == [6]


def test_arguments_are_shared_and_outputs_are_not():
    data = wb.ones(2, requires_grad=True)
    run = sym.Group([x, sym.Reshape(x, (1, 2), name="row")]).bind("cpu", [data])
    run.forward()[0].zero_()
    data.detach().add_(1)
    assert run.output_dict["row_output"].tolist() == [[1, 1]]
    assert run.forward()[1].tolist() == [[2, 2]]
    assert not run.outputs[0].requires_grad


def test_named_and_zero_dimensional_tensors():
    named = wb.ones(1, 2, names=("a", "b")), wb.ones(1, 2, names=("b", "a"))
    assert (x + y).eval(x=named[0], y=named[1])[0].tolist() == [[2, 2]]
    assert (x + y).eval(x=wb.tensor(1.0), y=[2])[0].tolist() == [3]


def test_simple_bind_infers_dtypes():
    net = sym.BatchNorm(x, name="norm")
    run = net.simple_bind("meta", type_dict={"x": "float16"}, x=(2, 3))
    assert [each.dtype for each in run.arg_arrays] == [wb.float16, wb.float32, wb.float32]
    assert run.aux_dict["norm_moving_var"].is_meta
    assert run.forward(is_train=True)[0].dtype == wb.float16


def test_a_refused_copy_changes_nothing():
    run = (x + y).simple_bind("cpu", x=(2,))
    with pytest.raises(RuntimeError, match="'y' is bound to float32\\[2\\]"):
        run.copy_params_from({"arg:x": wb.ones(2), "arg:y": wb.ones(1)})
    assert run.arg_dict["x"].tolist() == [0, 0]


ONES = wb.ones(2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: (x + y).bind("cpu", {"x": ONES}), ValueError, "no value for 'y'"),
        (lambda: (x + y).bind("cpu", [ONES]), ValueError, "list of 2"),
        (lambda: (x + y).bind("cpu", [ONES, wb.ones(1)]), RuntimeError, "shapes conflict"),
        (lambda: (x + y).bind("cpu", [ONES, ONES.double()]), RuntimeError, "dtypes conflict"),
        (lambda: x.bind("meta", [ONES]), RuntimeError, "'x' is on cpu"),
        (lambda: x.bind("cpu", [ONES], [wb.ones(3)]), RuntimeError, "gradient of 'x'"),
        (lambda: x.bind("cpu", [ONES], {"z": ONES}), ValueError, "no argument called 'z'"),
        (lambda: x.bind("cpu", [ONES], grad_req="sum"), ValueError, "grad_req"),
        (lambda: x.bind("cpu", [ONES]).backward(), RuntimeError, "forward before"),
        (lambda: x.bind("cpu", [ONES]).forward(z=ONES), ValueError, "called 'z'"),
        (lambda: sym.BatchNorm(x, y, y).bind("cpu", [ONES, ONES]), ValueError, "aux_states"),
        (lambda: sym.dot(x, y).simple_bind("cpu", x=(2,)), RuntimeError, "shapes of 'y'"),
        (lambda: (x * 0.5).eval(x=ONES.int()), RuntimeError, "Cast them"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.fixture
def model():
    net = sym.Convolution(sym.Variable("data"), kernel=(3, 3), num_filter=4, name="conv")
    net = sym.LeakyReLU(sym.BatchNorm(net, fix_gamma=False, name="norm"), act_type="prelu")
    net = sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pooling_convention="full")
    net = sym.FullyConnected(sym.Reshape(net, (0, -3, 0)), num_hidden=3, name="fc")
    net = sym.SoftmaxOutput(net, name="softmax")
    run = net.simple_bind("cpu", data=(1, 2, 7, 7))
    params = {f"arg:{k}": wb.randn_like(v) / 4 for k, v in run.arg_dict.items()}
    params |= {f"aux:{k}": wb.rand_like(v) + 0.5 for k, v in run.aux_dict.items()}
    del params["arg:data"], params["arg:softmax_label"]
    return net, params


def test_fine_tuning_and_saving_for_mxnet(model, tmp_path):
    net, params = model
    before = copy.deepcopy(params)
    module, data, labels = net.to_module(params), wb.randn(6, 2, 7, 7), wb.arange(6) % 3
    optimizer = wb.optim.SGD(module.parameters(), lr=0.1)
    for _ in range(30):
        optimizer.zero_grad()
        F.nll_loss(module(data).log(), labels).backward()
        optimizer.step()
    assert module(data).argmax(1).equal(labels)
    assert_close(params, before)
    sym.save_params(tmp_path / "tuned.params", module.params())
    tuned = sym.load_params(tmp_path / "tuned.params")
    assert tuned.keys() == params.keys()
    assert_close(net.eval(data=data, softmax_label=labels, **tuned)[0], module.eval()(data))


def test_a_label_among_the_inputs_gives_mxnets_gradient(model):
    net, params = model
    data, labels = wb.randn(6, 2, 7, 7), wb.arange(6) % 3
    plain, labelled = net.to_module(params), net.to_module(params, ["data", "softmax_label"])
    F.nll_loss(plain(data).log(), labels, reduction="sum").backward()
    labelled(data, softmax_label=labels).sum().backward()
    assert_close(labelled.fc_weight.grad, plain.fc_weight.grad)


def test_a_computed_label_can_be_left_out():
    module = sym.SoftmaxOutput(x, sym.Reshape(y, (-1,))).to_module(inputs="x")
    assert module(wb.zeros(1, 2)).tolist() == [[0.5, 0.5]]


def test_modules_copy_pickle_and_convert(model):
    module, data = model[0].to_module(model[1]).eval(), wb.randn(6, 2, 7, 7)
    assert repr(module) == "SymbolModule('data' -> 'softmax_output')"
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert twin(data).equal(module(data))
        assert twin.fc_weight is not module.fc_weight
    assert module.to("meta", wb.float64)(data.to("meta", wb.float64)).dtype == wb.float64


def test_awkward_names_and_frozen_weights():
    names = ["layer.0", "layer_0", "training", "forward"]
    net = sym.add_n(*sym.variables(names), sym.Variable("still", lr_mult=0))
    module = net.to_module(dict.fromkeys([*names, "still"], ONES), inputs=[])
    assert list(module.state_dict()) == ["layer_0", "layer_0_", "training_", "forward_", "still"]
    assert list(module.params())[:4] == [f"arg:{name}" for name in names]
    assert [each.requires_grad for each in module.parameters()] == [True] * 4 + [False]
    assert module().tolist() == [5, 5]


def test_names_from_caffe_survive_torchscript(tmp_path):
    net = sym.FullyConnected(sym.Variable("data"), num_hidden=1, no_bias=True, name="3a/1x1-fc")
    module = net.to_module({"arg:3a/1x1-fc_weight": [[1, 2]]})
    wb.jit.save(wb.jit.trace(module, wb.ones(1, 2)), tmp_path / "model.pt")
    assert wb.jit.load(tmp_path / "model.pt")(wb.ones(1, 2)).tolist() == [[3]]


def test_module_mistakes_are_named(model):
    net, params = model
    with pytest.raises(ValueError, match="no value for 'fc_bias'"):
        net.to_module({k: v for k, v in params.items() if k != "arg:fc_bias"})
    with pytest.raises(ValueError, match="no argument called 'image'"):
        net.to_module(params, inputs=["image"])
    with pytest.raises(RuntimeError, match="'conv'.*weight must have the shape \\(4, 3, 3, 3\\)"):
        net.to_module(params)(wb.ones(2, 3, 7, 7))
    with pytest.raises(RuntimeError, match="'conv'.*one dtype"):
        net.to_module(params)(wb.ones(2, 2, 7, 7).double())
    with pytest.raises(TypeError, match="takes the inputs 'data'"):
        net.to_module(params)(ONES, ONES)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inputs", [["data"], ["data", "softmax_label"]])
def test_compiled_modules_train_alike(model, inputs):
    eager, module = (model[0].to_module(model[1], inputs) for _ in range(2))
    compiled = wb.compile(module)
    for _ in range(3):
        args = [wb.randn(6, 2, 7, 7), wb.randint(3, (6,))][: len(inputs)]
        results = eager(*args), compiled(*args)
        assert_close(*results)
        for result in results:
            result[:, 0].sum().backward()
    assert_close(eager.state_dict(), module.state_dict())
    assert_close(eager.conv_weight.grad, module.conv_weight.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_torchscript_takes_any_batch_size(model, tmp_path):
    module, data = model[0].to_module(model[1]).eval(), wb.randn(6, 2, 7, 7)
    wb.jit.save(wb.jit.trace(module, data[:1]), tmp_path / "model.pt")
    script = wb.jit.load(tmp_path / "model.pt")
    assert_close(script(data), module(data))
    assert_close(dict(script.state_dict()), dict(module.state_dict()))


def test_scripting_points_to_tracing(model):
    with pytest.raises(RuntimeError, match="use wb.jit.trace"):
        wb.jit.script(model[0].to_module(model[1]))


def test_operators_with_their_own_gradients_can_be_traced():
    net = sym.MakeLoss(sym.max(x * y, axis=0))
    script = wb.jit.trace(net.to_module({"y": [1, 2]}, inputs="x"), ONES)
    assert script(wb.tensor([5.0, 1.0])).tolist() == [5]
