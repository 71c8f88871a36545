import io
import pickle

import pytest

import workbench as wb
from workbench import nn
from workbench.modes import on_calls
from workbench.utils.data import DataLoader, TensorDataset


def made():
    return [
        *(wb.zeros(2), wb.randn(2), wb.tensor([1]), wb.arange(3), wb.eye(2), wb.randint(3, (2,))),
        *(wb.as_tensor([1], None, None), wb.fft.fftfreq(4), wb.linspace(0, 1, 3)),
        *(nn.Linear(2, 2).weight, nn.BatchNorm1d(2).num_batches_tracked, wb.signal.windows.hann(4)),
    ]


def test_a_block_and_a_lasting_choice():
    with wb.device("meta") as place:
        assert {x.device for x in made()} == {place, wb.get_default_device()} == {wb.device("meta")}
        assert wb.ones(1, device="cpu").is_cpu and wb.as_tensor([1], None, "cpu").is_cpu
        with wb.device("cpu"):
            assert all(x.is_cpu for x in made())
    wb.set_default_device("meta")
    try:
        assert all(x.is_meta for x in made())
    finally:
        wb.set_default_device(None)
    assert all(x.is_cpu for x in made()) and not on_calls


def test_work_on_other_tensors_stays_where_they_are():
    model, x, file = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), wb.ones(3, 2), io.BytesIO()
    optimizer, normal = wb.optim.Adam(model.parameters()), wb.distributions.Normal(x, 1)
    with wb.device("meta"):
        wb.autograd.backward(model(x).sort().values.cumprod(1).sum())
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        wb.save(model.state_dict(), file)
        file.seek(0)
        packed = nn.utils.rnn.pack_sequence([x, x[:1]])
        results = [
            *(wb.load(file)["0.weight"], pickle.loads(pickle.dumps(x)), wb.get_rng_state()),
            *(wb.zeros_like(x), x.new_ones(2), wb.from_numpy(x.numpy()), normal.sample()),
            *next(iter(DataLoader(TensorDataset(x), shuffle=True))),
            *nn.utils.rnn.pad_packed_sequence(packed),
            *optimizer.state[model[0].weight].values(),
        ]
        assert [each.is_cpu for each in results] == [True] * len(results)
        assert repr(x[0]) == "tensor([1., 1.])"


def test_sparse_tensors_load_where_they_were_saved():
    wb.save([wb.eye(2).to_sparse(), wb.eye(2).to_sparse_csr()], file := io.BytesIO())
    file.seek(0)
    with wb.device("meta"):
        assert all(wb.equal(x.to_dense(), wb.eye(2, device="cpu")) for x in wb.load(file))


def test_compiled_code_follows_the_default():
    @wb.compile
    def make(x):
        with wb.device("cpu"):
            y = x + wb.ones(2)
        return y, wb.zeros(2)

    x = wb.ones(2)
    for place in ["cpu", "meta"] * 3:
        with wb.device(place):
            y, zeros = make(x)
        assert y.tolist() == [2, 2] and zeros.device.type == place


def test_other_devices_can_be_named_but_not_used():
    assert wb.device("mps") != wb.device("cpu") and wb.device("xpu", 1).index == 1
    for attempt in (lambda: wb.ones(1).to("mps"), lambda: wb.tensor([1], device="mps")):
        with pytest.raises(RuntimeError, match="mps"):
            attempt()


def test_data_parallel_without_a_gpu_is_its_module():
    model, x, file = nn.DataParallel(nn.Linear(2, 2)), wb.ones(3, 2), io.BytesIO()
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    wb.save(model, file)
    file.seek(0)
    assert wb.equal(wb.load(file, weights_only=False)(x), model.module(x))
