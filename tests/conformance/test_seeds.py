"""On the CPU a seed gives PyTorch's numbers, and leaves the generator where PyTorch's is left."""

import pickle
import random

import numpy as np
import pytest
import torch

import workbench as wb

# Code for either library, `t`. These give the same bits.
EXACT = """
t.rand(1500); t.rand(700, dtype=t.float64); t.rand(2000, dtype=t.float16); t.rand(0); t.rand(())
t.rand(2000, dtype=t.bfloat16); t.rand(5, dtype=t.complex64); t.empty(1500).uniform_(-0.3, 1.7)
t.empty(2000, dtype=t.bfloat16).uniform_(-0.3, 1.7); t.empty(4, 5).t().uniform_()
t.empty(6, 8)[::2, 1::3].uniform_(); t.rand_like(t.empty(4, 5).t())
t.empty(2, 3, 4, 5).to(memory_format=t.channels_last).uniform_()
t.randn(1); t.randn(15); t.randn(5, dtype=t.float16); t.empty(8, 5).t().normal_(1, 2)
t.randint(10, (1500,)); t.randint(-7, 2**28 - 8, (1500,)); t.randint(2**28, (9,))
t.randint(-2**62, 2**62 + 5, (9,)); t.randint(2, (30,), dtype=t.bool)
t.randint(3, 200, (30,), dtype=t.uint8); t.randint(100, (30,), dtype=t.float32)
t.randint_like(t.empty(3, 4).t(), 9); t.empty(9, dtype=t.int32).random_(0, None)
t.empty(9, dtype=t.int64).random_(); t.empty(9, dtype=t.int32).random_(); t.empty(9).random_()
t.empty(9, dtype=t.float64).random_(); t.empty(9, dtype=t.bool).random_()
t.empty(9, dtype=t.int8).random_(); t.empty(9, dtype=t.int64).random_(-2**63, None)
t.randperm(0); t.randperm(1); t.randperm(1500); t.randperm(20, dtype=t.float32)
t.empty(1500).bernoulli_(0.3); t.empty(9).bernoulli_(1.0); t.rand(6, 7).bernoulli()
t.rand(6, 7).t().bernoulli(); t.rand(40, dtype=t.float64).bernoulli()
t.empty(6, 7).t().bernoulli_(t.rand(6)); t.bernoulli(t.empty(6, 7).t(), 0.4)
t.empty(40).geometric_(0.2); t.poisson(t.rand(300) * 40); t.poisson(t.tensor([0.0, 3.0, 1e6]))
t.poisson((t.rand(5, 6) * 20).t()); t.binomial(t.arange(300.0).double(), t.rand(300).double())
t.poisson(t.rand(9).double() * 20); t.poisson((t.rand(9) * 20).half()); t.randint(3, 9, [2, 3])
t.poisson((t.rand(3) * 20).expand(2, 3)); t.randint(5, (0, 2)); t.randint(5, ())
t.binomial(t.randint(200, (300,)).float(), t.rand(300))
t.multinomial(t.rand(50, 30), 1); t.multinomial(t.rand(30), 1, True); t.rand(4, 30).multinomial(9)
t.multinomial(t.rand(4, 30), 50, True); t.multinomial(t.rand(30, 20).t(), 1)
t.multinomial(t.rand(5000), 5000, True); t.multinomial(t.rand(30).double(), 40, True)
F.dropout(t.ones(30, 50), 0.5); F.dropout(t.ones(6, 7).t(), 0.5); F.dropout(t.ones(5), 1.0)
F.dropout(t.ones(5), 0.0); F.dropout(t.ones(6, 7).t(), 0.5, inplace=True)
F.dropout(t.ones(7).expand(6, 7), 0.5); F.dropout(t.ones(5, 6, 7).transpose(0, 1)[..., ::2], 0.5)
F.dropout1d(t.ones(9, 3), 0.5); F.dropout2d(t.ones(4, 5, 2, 2), 0.5)
F.dropout3d(t.ones(9, 2, 2, 2), 0.5); F.fractional_max_pool2d(t.rand(2, 3, 9, 9), 2, 5)
F.fractional_max_pool3d(t.rand(2, 3, 7, 7, 7), 2, 4)
init.xavier_uniform_(t.empty(9, 7)); init.kaiming_uniform_(t.empty(9, 7, 3), a=5**0.5)
D.Bernoulli(t.rand(4, 5)).sample((3,)); D.Categorical(t.rand(4, 5)).sample()
D.Categorical(logits=t.rand(4, 5)).sample((3, 2)); D.OneHotCategorical(t.rand(4, 5)).sample((3,))
D.Multinomial(9, t.rand(4, 5)).sample((3,)); D.Poisson(t.rand(4) * 30).sample((5,))
"""
# These agree up to rounding, as two builds of PyTorch do.
CLOSE = """
t.randn(16); t.randn(1500); t.randn(37, dtype=t.float64); t.randn(37, dtype=t.float16)
t.randn(37, dtype=t.bfloat16); t.randn(5, dtype=t.complex64); t.randn(21, dtype=t.complex64)
t.randn_like(t.empty(5, 6).t()); t.empty(40).normal_(3, 0.1); t.normal(2.0, 3.0, (5, 5))
t.normal(t.rand(5, 6), t.rand(6)); t.normal(t.rand(5, 6).t(), 2.0); t.normal(1.0, t.rand(5, 6).t())
t.normal(t.rand(5, 6).t(), t.rand(6, 5)); t.empty(40, dtype=t.float64).uniform_(-0.3, 1.7)
t.empty(40).exponential_(2); t.empty(40).cauchy_(1, 2); t.empty(41).log_normal_(0, 0.5)
F.dropout(t.rand(40), 0.1); F.alpha_dropout(t.rand(6, 7).t(), 0.3, True)
F.feature_alpha_dropout(t.rand(4, 5, 2), 0.3, True); F.rrelu(t.randn(6, 7).t(), training=True)
F.gumbel_softmax(t.rand(6, 7)); F.gumbel_softmax(t.rand(6, 7).t(), hard=True)
F.scaled_dot_product_attention(*t.rand(3, 2, 2, 5, 4), dropout_p=0.3, is_causal=True)
init.xavier_normal_(t.empty(9, 7)); init.kaiming_normal_(t.empty(9, 7), mode="fan_out")
init.trunc_normal_(t.empty(30, 20)); init.trunc_normal_(t.empty(30, 20), std=0.02)
init.trunc_normal_(t.empty(50), a=1, b=3); init.orthogonal_(t.empty(9, 4))
init.orthogonal_(t.empty(4, 3, 3), 2); init.sparse_(t.empty(9, 4), 0.3)
D.Normal(t.rand(4), 2.0).sample((5,)); D.Normal(t.rand(5, 6).t(), 2.0).rsample()
D.LogNormal(t.rand(4), 0.5).sample((5,)); D.Uniform(t.rand(4), 2.0).sample((5,))
D.Exponential(t.rand(4) + 1).sample((5,)); D.Laplace(t.rand(4), 2.0).sample((5,))
D.Gamma(t.rand(40) * 3 + 0.1, 2.0).sample((5,)); D.Beta(t.rand(9) * 3 + 0.2, 2.0).sample((5,))
D.Dirichlet(t.rand(4, 3) * 3 + 0.2).sample((5,))
D.MultivariateNormal(t.rand(3), t.eye(3) + 0.5).sample((7,))
D.Independent(D.Normal(t.rand(4), 1.0), 1).sample((2,))
"""
# Each layer, with the shapes of its inputs.
LAYERS = {
    "nn.Linear(7, 5)": [(2, 7)],
    "nn.LazyLinear(5)": [(2, 7)],
    "nn.Bilinear(3, 4, 5)": [(2, 3), (2, 4)],
    "nn.Conv1d(4, 6, 3, groups=2)": [],
    "nn.Conv2d(3, 4, 3)": [],
    "nn.Conv3d(2, 4, 2, bias=False)": [],
    "nn.ConvTranspose2d(4, 6, 3, groups=2)": [],
    "nn.LazyConv2d(4, 3)": [(1, 2, 5, 5)],
    "nn.Embedding(9, 4, padding_idx=1)": [],
    "nn.EmbeddingBag(3, 4)": [],
    "nn.RNN(3, 4, 2, dropout=0.3)": [(5, 2, 3)],
    "nn.GRU(3, 4, 2, dropout=0.3, batch_first=True)": [(2, 5, 3)],
    "nn.LSTM(3, 4, 3, dropout=0.3, bidirectional=True, proj_size=2)": [(5, 2, 3)],
    "nn.LSTM(3, 4, 2, dropout=0.3, batch_first=True)": [(2, 5, 3)],
    "nn.LSTMCell(3, 4)": [],
    "nn.GRUCell(3, 4)": [],
    "nn.RNNCell(3, 4)": [],
    "nn.MultiheadAttention(8, 2, 0.3)": [(5, 3, 8)] * 3,
    "nn.MultiheadAttention(8, 2, 0.3, add_bias_kv=True, kdim=3, vdim=4, batch_first=True)": [
        *((2, 5, 8), (2, 6, 3), (2, 6, 4))
    ],
    "nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)": [(3, 5, 8)],
    "nn.TransformerEncoderLayer(8, 2, 16, norm_first=True)": [(5, 3, 8)],
    "nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)": [(3, 5, 8), (3, 4, 8)],
    "nn.Transformer(8, 2, 2, 1, 16, batch_first=True)": [(3, 5, 8), (3, 4, 8)],
    "nn.utils.spectral_norm(nn.Linear(7, 5))": [(2, 7)],
}


def cases(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def evaluate(code, t):
    nn = t.nn
    return eval(code, {"t": t, "nn": nn, "F": nn.functional, "init": nn.init, "D": t.distributions})


def state_of(t):
    return t.get_rng_state().numpy().tobytes()


def assert_same_draws(function, tolerance=0.0, wrap=lambda function: function, calls=2):
    found = []
    for t, run in ((wb, wrap(lambda: function(wb))), (torch, lambda: function(torch))):
        t.manual_seed(2**40 + 123)
        found.append(([run() for _ in range(calls)], state_of(t)))
    (ours, our_state), (theirs, their_state) = found
    for a, b in zip(ours, theirs, strict=True):
        for x, y in zip(a, b, strict=True):
            assert (tuple(x.shape), str(x.dtype).split(".")[1]) == (y.shape, str(y.dtype)[6:])
            if not tolerance:
                assert x.tolist() == y.tolist()
            slack = max(tolerance, torch.finfo(y.dtype).eps) if tolerance else 0
            np.testing.assert_allclose(x.tolist(), y.tolist(), rtol=slack, atol=slack)
    assert our_state == their_state


@pytest.mark.parametrize("code", cases(EXACT))
def test_the_same_bits(code):
    assert_same_draws(lambda t: [evaluate(code, t)])


@pytest.mark.parametrize("code", cases(CLOSE))
def test_the_same_numbers(code):
    assert_same_draws(lambda t: [evaluate(code, t)], 1e-5)


@pytest.mark.parametrize("code", LAYERS)
def test_a_layer_starts_and_drops_alike(code):
    def run(t):
        layer = evaluate(code, t)
        result = layer(*(t.rand(shape) for shape in LAYERS[code])) if LAYERS[code] else t.zeros(1)
        first = result[0] if isinstance(result, tuple) else result
        return [first, *(value for _, value in sorted(layer.state_dict().items()))]

    assert_same_draws(run, 2e-5, calls=1)


def mixture(t):
    t.rand(700)  # Its numbers are never used, but they are taken.
    dropped = t.nn.functional.dropout(t.randn(3, 7), 0.3)
    return [t.randn(3), dropped, t.randint(9, (4,)) * 1.0, t.randperm(5) * 1.0, t.randn(2)]


def test_compiled_code_draws_them_too():
    assert_same_draws(mixture, 1e-5, wb.compile, calls=5)


def test_lazy_code_draws_them_too():
    assert_same_draws(mixture, 1e-5, wb.lazy.mode(), calls=3)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_threads(threads):
    before = wb.get_num_threads()
    wb.set_num_threads(threads)
    try:
        assert_same_draws(lambda t: [t.randn(300_001)[::97], t.rand(300_001)[::97]], 1e-5)
    finally:
        wb.set_num_threads(before)


@pytest.mark.parametrize("draws", [0, 1, 624, 1001])
def test_states_move_both_ways(draws):
    for giver, taker in ((wb, torch), (torch, wb)):
        source = giver.Generator().manual_seed(-5)
        giver.rand(draws, generator=source)
        giver.randn(draws % 2, generator=source)  # Half of a pair is left waiting.
        copy = taker.Generator().set_state(taker.from_numpy(source.get_state().numpy()))
        copy = pickle.loads(pickle.dumps(copy))
        assert copy.initial_seed() == source.initial_seed()
        assert copy.get_state().tolist() == source.get_state().tolist()
        assert taker.randn(9, generator=copy).tolist() == giver.randn(9, generator=source).tolist()


@pytest.mark.parametrize("has_generator", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        "data.DataLoader(range(12), 4, shuffle=True, generator=g)",
        "data.DataLoader(range(11), 4, shuffle=True, drop_last=True, generator=g)",
        "data.DataLoader(range(5), None, generator=g)",
        "data.RandomSampler(range(7), True, 70, g)",
        "data.RandomSampler(range(7), False, 17, g)",
        "data.DataLoader(range(9), sampler=data.SubsetRandomSampler([1, 4, 5, 8], g))",
        "data.DataLoader(range(3), sampler=data.WeightedRandomSampler([1, 2, 3], 9, generator=g))",
        "data.WeightedRandomSampler([1, 2, 3, 4], 3, False, g)",
        "data.DistributedSampler(range(9), 2, 1, seed=4)",
        "[x.indices for x in data.random_split(range(10), [0.7, 0.3], g or t.default_generator)]",
    ],
)
def test_data_comes_in_the_same_order(code, has_generator):
    def run(t):
        g = t.Generator().manual_seed(5) if has_generator else None
        batches = eval(code, {"t": t, "data": t.utils.data, "g": g})
        unfinished = iter(batches)
        seen = [t.rand(1), next(unfinished), *batches, *batches, t.rand(1, generator=g)]
        return [t.as_tensor(each) for each in seen]

    assert_same_draws(run, calls=1)


class Noisy:
    def __init__(self, name):
        self.name = name

    def __len__(self):
        return 4

    def __getitem__(self, index):
        own = __import__(self.name).rand(()).item()
        return np.array([index, own, random.random(), np.random.rand()])  # noqa: NPY002


@pytest.mark.parametrize("is_persistent", [False, True])
def test_workers_are_seeded_alike(is_persistent):
    def run(t):
        options = {"num_workers": 2, "persistent_workers": is_persistent, "shuffle": True}
        loader = t.utils.data.DataLoader(Noisy(t.__name__), **options)
        return [*loader, *loader]

    assert_same_draws(run, calls=1)


@pytest.mark.parametrize("count", [1, 2, 50])
@pytest.mark.parametrize("shape", [(1,), (7,), (5, 27), (1024,), (1025,)])
def test_few_weights_give_the_same_choices_in_one_kernel(shape, count):
    def choices(library, function):
        library.manual_seed(count)
        weights = library.rand(shape).sub(0.3).relu()
        weights[..., len(shape) - 1] += 0.1
        return [function(weights, count, True).tolist() for _ in range(3)], library.rand(1).item()

    wanted = choices(torch, torch.multinomial)
    assert choices(wb, wb.multinomial) == choices(wb, wb.compile(wb.multinomial)) == wanted


@pytest.mark.parametrize("options", [(1,), (300,), (5, True), (40, True, 7)])
def test_sobol_points(options):
    def run(t):
        engine = t.quasirandom.SobolEngine(*options)
        points = [engine.draw(3), engine.draw(0), engine.draw(), engine.draw_base2(2)]
        points.append(engine.fast_forward(70_000).draw(9, dtype=t.float64))
        points.append(pickle.loads(pickle.dumps(engine)).draw(2, out=t.empty(0)))
        points.append(engine.reset().fast_forward(0).fast_forward(1).draw(600))
        return [*points, t.tensor([engine.num_generated, *repr(engine).encode()])]

    assert_same_draws(run, calls=1)


@pytest.mark.parametrize(
    "code", ["E(0)", "E(21202)", "E(2).fast_forward(3).draw_base2(2)", "E(2).draw(-1)"]
)
def test_sobol_mistakes(code):
    with pytest.raises(ValueError, match=r"dimensions|power of 2|number of points"):
        eval(code, {"E": wb.quasirandom.SobolEngine})
