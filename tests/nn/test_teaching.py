import pickle

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn

Z = wb.zeros


def L(*shape):
    return wb.zeros(shape, dtype=wb.long)


class Net(nn.Module):
    def __init__(self, flatten):
        super().__init__()
        self.flatten, self.fc = flatten, nn.Linear(1352, 10)

    def forward(self, x):
        return self.fc(self.flatten(x))


def message(call, *args, kind=RuntimeError, **kwargs):
    with pytest.raises(kind) as raised:
        call(*args, **kwargs)
    assert type(raised.value) is kind
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "flatten", [nn.Flatten(), lambda x: x.view(2, -1), lambda x: x.relu().flatten(1)]
)
def test_a_flattened_image_is_factored(flatten, requires_grad):
    text = message(Net(flatten), Z(2, 8, 26, 26, requires_grad=requires_grad))
    assert text.splitlines()[:4] == [
        "fc expects 1352 features but got 5408 = 8×26×26",
        "  layer: fc in Net, Linear(in_features=1352, out_features=10, bias=True)",
        "  input: float32[2, 5408]",
        "  weight: float32[10, 1352]",
    ]
    assert "in_features=5408, or add the 2×2 pooling" in text


def test_autograd_remembers_the_factors_past_an_activation():
    model = Net(lambda x: x.flatten(1).relu())
    assert "= 8×26×26" in message(model, Z(2, 8, 26, 26, requires_grad=True))


def test_the_path_and_the_names():
    model = nn.Sequential(nn.Identity(), nn.Sequential(Net(nn.Identity())))
    for call in model, model.forward:
        text = message(call, Z(2, 3, names=("batch", "feat")))
        assert text.startswith("layer 1.0.fc expects 1352 features but got 3\n")
        assert "input: float32[batch=2, feat=3]" in text
        assert text.count("layer:") == 1


def test_an_op_in_ones_own_forward():
    text = message(Net(lambda x: x.view(-1, 1352)), Z(1, 8, 5, 5))
    assert text.startswith("Net reshapes to rows of 1352 but each sample has 200 = 8×5×5")
    text = message(nn.Sequential(Net(lambda x: x + Z(4))), Z(3))
    assert "layer: 0 in Sequential, Net" in text


def test_the_operands_are_those_that_the_layer_really_got():
    class Doubling(nn.Linear):
        def forward(self, x):
            return super().forward(x.repeat(1, 2))

    hooked = nn.Linear(3, 1)
    hooked.register_forward_pre_hook(lambda _, args: args[0].repeat(1, 2))
    for layer in Doubling(3, 1), hooked:
        assert "expects 3 features but got 6" in message(layer, Z(1, 3))


def test_ones_own_errors_are_left_alone():
    def refuse(x):
        raise ValueError("mine")

    assert message(nn.Sequential(Net(refuse)), Z(1), kind=ValueError) == "mine"


attention = nn.MultiheadAttention(4, 2)
CASES = [
    (nn.Linear(16, 1), [Z(2, 1, 4, 4)], RuntimeError, "x.flatten(1)"),
    (nn.Linear(1, 1), [Z(5)], RuntimeError, "x.unsqueeze(-1)"),
    (nn.Linear(3, 1), [Z(3, 5)], RuntimeError, "x.movedim(0, -1)"),
    (nn.Linear(3, 1), [Z(3, dtype=wb.float64)], RuntimeError, "x.to(wb.float32)"),
    (nn.Linear(3, 1, device="meta"), [Z(3)], RuntimeError, "is on meta but its input is on cpu"),
    (nn.Linear(3, 1), [Z(3).numpy()], TypeError, "wb.tensor(input"),
    (nn.Linear(3, 1), [(Z(3), Z(3))], TypeError, "output, _ = layer(x)"),
    (nn.Bilinear(3, 4, 1), [Z(3), Z(5)], RuntimeError, "in2_features=5"),
    (nn.Conv2d(3, 4, 3), [Z(2, 5, 8, 8)], RuntimeError, "in_channels=5"),
    (nn.Conv2d(3, 4, 3), [Z(2, 8, 8, 3)], RuntimeError, "x.movedim(-1, 1)"),
    (nn.Conv2d(1, 4, 3), [Z(2, 8, 8)], RuntimeError, "x.unsqueeze(1)"),
    (nn.Conv2d(1, 4, 3), [Z(2, 64)], RuntimeError, "x.view(-1, 1, 8, 8)"),
    (nn.Conv2d(1, 4, 3, dilation=2), [Z(1, 4, 4)], RuntimeError, "at least 5×5 but got 4×4"),
    (nn.ConvTranspose1d(3, 4, 3), [Z(2, 5, 8)], RuntimeError, "in_channels=5"),
    (nn.MaxPool2d(2), [Z(1, 1, 1)], RuntimeError, "at least 2×2 but got 1×1"),
    (nn.AvgPool1d(2), [Z(1, 1)], RuntimeError, "at least 2 but got 1"),
    (nn.BatchNorm1d(3), [Z(2, 5)], RuntimeError, "num_features=5"),
    (nn.BatchNorm1d(3), [Z(1, 3)], ValueError, "model.eval()"),
    (nn.BatchNorm2d(3), [Z(2, 3)], ValueError, "use BatchNorm1d"),
    (nn.InstanceNorm1d(3, affine=True), [Z(4, 5)], ValueError, "num_features=4"),
    (nn.LayerNorm(3), [Z(2, 5)], RuntimeError, "normalized_shape=5"),
    (nn.RMSNorm((3, 3)), [Z(2, 5)], RuntimeError, "normalized_shape=[2, 5]"),
    (nn.GroupNorm(2, 4), [Z(2, 6, 3)], RuntimeError, "num_channels=6"),
    (nn.Embedding(3, 4), [wb.tensor([0, 5])], IndexError, "num_embeddings=6"),
    (nn.Embedding(3, 4), [Z(2)], RuntimeError, "x.long()"),
    (nn.LSTM(3, 4), [Z(2, 5, 6)], RuntimeError, "input_size=6"),
    (nn.LSTM(3, 4), [Z(2, 5, 3), Z(1, 5, 4)], RuntimeError, "Pass (h, c)"),
    (nn.GRU(3, 4), [Z(2, 5, 3), Z(1, 2, 4)], RuntimeError, "batch_first=True"),
    (nn.GRUCell(3, 4), [Z(2, 3), Z(3, 4)], RuntimeError, "shape [2, 4] but got [3, 4]"),
    (attention, [Z(2, 5, 6)] * 3, AssertionError, "embed_dim=6"),
    (attention, [Z(2, 5, 4), Z(2, 6, 4), Z(2, 6, 4)], RuntimeError, "batch_first=True"),
    (attention, [*[Z(2, 5, 4)] * 3, Z(2, 5)], AssertionError, "key_padding_mask as [5, 2]"),
    (nn.TransformerEncoderLayer(4, 2, 4), [Z(2, 5, 6)], AssertionError, "self_attn expects 4"),
    (nn.CrossEntropyLoss(), [Z(4, 3), L(4, 1)], RuntimeError, "target.squeeze(1)"),
    (nn.CrossEntropyLoss(), [Z(4, 3), L(4, 3)], RuntimeError, "target.argmax(1)"),
    (nn.NLLLoss(), [Z(4, 7, 3), L(4, 7)], RuntimeError, "input.movedim(-1, 1)"),
    (F.cross_entropy, [Z(8, 3), L(4)], ValueError, "8 predictions for 4 targets"),
    (nn.BCEWithLogitsLoss(), [Z(4, 1), Z(4)], ValueError, "input.squeeze(-1)"),
    (nn.MSELoss(), [Z(4, 3), Z(4)], RuntimeError, "use cross_entropy"),
]


@pytest.mark.filterwarnings("ignore::workbench.debug.BroadcastWarning")
@pytest.mark.parametrize(("layer", "args", "kind", "advice"), CASES, ids=[c[3] for c in CASES])
def test_each_layer_suggests_a_fix(layer, args, kind, advice):
    text = message(layer, *args, kind=kind)
    assert advice in text
    assert "\n  fix: " in text
