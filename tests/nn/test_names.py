"""Storing one named operand in another order gives the same result, or raises."""

import inspect
import itertools
import os

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import distributions as D, nn

N = 3  # Every dimension has this size, so that no shape gives a wrong pairing away.
IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"


def real(names):
    return wb.randn([N] * len(names)).rename(*names)


def chance(names):
    return real(names).sigmoid()


def simplex(names):
    return real(names).softmax(-1)


def sign(names):
    return real(names).sign()


def index(names):
    return wb.randint(N, [N] * len(names)).rename(*names)


def attention(query, key, value, padding, mask):
    weight = wb.arange(3.0 * N * N).sin().view(3 * N, N)
    options = {"key_padding_mask": padding, "attn_mask": mask}
    return F.multi_head_attention_forward(
        query, key, value, N, 1, weight, None, None, None, False, 0, weight[:N], None, **options
    )[0]


def each(loss, *keywords, **options):
    """The loss of each sample, with the last operands passed by these keywords."""

    def call(*operands):
        count = len(operands) - len(keywords)
        named = dict(zip(keywords, operands[count:], strict=True))
        return loss(*operands[:count], reduction="none", **named, **options)

    return call


def log_prob(kind):
    return lambda *operands: kind(*operands[:-1]).log_prob(operands[-1])


def independent(loc, scale):
    return D.Independent(D.Normal(loc, scale), 1)


def divergence(kind):
    return lambda p, q: D.kl_divergence(kind(p), kind(q))


GRU, CELL = nn.GRU(N, N), nn.GRUCell(N, N)
XY = real, "bf", real, "bf"
# A call, then for each operand its maker and its names, one letter each. The first operand sets
# the layout: which dimension holds the classes, say.
CASES = {
    "cross_entropy": (each(F.cross_entropy), real, "bct", index, "bt", chance, "c"),
    "cross_entropy smoothed": (
        each(F.cross_entropy, label_smoothing=0.2),
        real,
        "bct",
        index,
        "bt",
    ),
    "cross_entropy of chances": (each(F.cross_entropy), real, "bct", chance, "bct", chance, "c"),
    "nll_loss": (each(F.nll_loss), real, "bct", index, "bt", chance, "c"),
    "linear_cross_entropy": (
        lambda x, bias, target: F.linear_cross_entropy(
            x, wb.ones(N, N, N, names=tuple("ctf")), target, linear_bias=bias
        ),
        *(real, "bf", real, "ct", index, "bt"),
    ),
    "mse_loss": (each(F.mse_loss, "weight"), *XY, chance, "bf"),
    "l1_loss": (each(F.l1_loss, "weight"), *XY, chance, "bf"),
    "huber_loss": (each(F.huber_loss, "weight"), *XY, chance, "bf"),
    "smooth_l1_loss": (F.smooth_l1_loss, *XY),
    "poisson_nll_loss": (each(F.poisson_nll_loss), *XY),
    "gaussian_nll_loss": (each(F.gaussian_nll_loss), *XY, chance, "bf"),
    "gaussian_nll_loss per row": (each(F.gaussian_nll_loss), *XY, chance, "b"),
    "kl_div": (each(F.kl_div), real, "bf", chance, "bf"),
    "binary_cross_entropy": (F.binary_cross_entropy, chance, "bf", chance, "bf", chance, "b"),
    "binary_cross_entropy_with_logits": (
        each(F.binary_cross_entropy_with_logits, "pos_weight"),
        *(real, "bf", chance, "bf", chance, "bf", chance, "f"),
    ),
    "soft_margin_loss": (F.soft_margin_loss, real, "bf", sign, "bf"),
    "multilabel_soft_margin_loss": (each(F.multilabel_soft_margin_loss), *XY, chance, "f"),
    "hinge_embedding_loss": (each(F.hinge_embedding_loss), real, "bf", sign, "bf"),
    "margin_ranking_loss": (each(F.margin_ranking_loss), *XY, sign, "bf"),
    "cosine_embedding_loss": (each(F.cosine_embedding_loss, margin=-1), *XY, sign, "b"),
    "triplet_margin_loss": (each(F.triplet_margin_loss, swap=True, margin=9), *XY, real, "bf"),
    "triplet_margin_with_distance_loss": (F.triplet_margin_with_distance_loss, *XY, real, "bf"),
    "multi_margin_loss": (each(F.multi_margin_loss, "weight"), real, "bc", index, "b", real, "c"),
    "multilabel_margin_loss": (F.multilabel_margin_loss, real, "bc", index, "bc"),
    "ctc_loss": (
        lambda x, targets, lengths: F.ctc_loss(x, targets % 2 + 1, [N] * N, lengths % 2 + 1),
        *(real, "tbc", index, "bs", index, "b"),
    ),
    "cosine_similarity": (F.cosine_similarity, *XY),
    "pairwise_distance": (F.pairwise_distance, *XY),
    "bilinear": (lambda x, y: F.bilinear(x, y, wb.ones(2, N, N)), real, "bf", real, "bg"),
    "embedding_bag": (
        lambda at, weights: F.embedding_bag(at, wb.eye(N), mode="sum", per_sample_weights=weights),
        *(index, "bt", real, "bt"),
    ),
    "max_unpool1d": (lambda x, at: F.max_unpool1d(x, at, 2), real, "ct", index, "ct"),
    "prelu": (F.prelu, real, "bct", real, "c"),
    "layer_norm": (lambda x, *rest: F.layer_norm(x, (N, N), *rest), real, "abf", *XY),
    "rms_norm": (lambda x, weight: F.rms_norm(x, (N, N), weight), real, "abf", real, "bf"),
    "group_norm": (lambda x, *rest: F.group_norm(x, 1, *rest), real, "bct", real, "c", real, "c"),
    "batch_norm": (F.batch_norm, real, "bct", real, "c", chance, "c", real, "c"),
    "instance_norm": (lambda x, weight: F.instance_norm(x, weight=weight), real, "bct", real, "c"),
    "scaled_dot_product_attention": (
        F.scaled_dot_product_attention,
        *(real, "btf", real, "bsf", real, "bsg", real, "bts"),
    ),
    "multi_head_attention_forward": (
        attention,
        *(real, "tbf", real, "sbf", real, "sbf", real, "bs", real, "ts"),
    ),
    "GRU": (lambda x, h: GRU(x, h.unsqueeze(0))[0], real, "tbf", real, "bf"),
    "GRUCell": (CELL, *XY),
    "pad_sequence": (lambda *both: nn.utils.rnn.pad_sequence(both), *XY),
    "Normal": (log_prob(D.Normal), real, "bf", chance, "bf", real, "sbf"),
    "Independent": (log_prob(independent), real, "bf", chance, "bf", real, "sbf"),
    "Bernoulli": (log_prob(D.Bernoulli), chance, "bf", lambda names: sign(names).relu(), "bf"),
    "Beta": (log_prob(D.Beta), chance, "bf", chance, "bf", chance, "bf"),
    "Categorical": (log_prob(D.Categorical), chance, "btc", index, "bt"),
    "Dirichlet": (log_prob(D.Dirichlet), chance, "bc", simplex, "bc"),
    "Multinomial": (log_prob(lambda p: D.Multinomial(9, p)), chance, "bc", index, "bc"),
    "MultivariateNormal": (log_prob(lambda loc: D.MultivariateNormal(loc, wb.eye(N))), *XY),
    "kl_divergence": (divergence(D.Categorical), chance, "btc", chance, "btc"),
}


def operands_of(name):
    wb.manual_seed(0)
    _, *rest = CASES[name]
    return [make(names) for make, names in zip(rest[::2], rest[1::2], strict=True)]


def check_orders(function, operands, expected):
    for at, operand in list(enumerate(operands))[1:]:
        for order in itertools.permutations(operand.names):
            stored = operand.align_to(*order).contiguous()
            try:
                result = function(*operands[:at], stored, *operands[at + 1 :])
            except RuntimeError as error:
                assert order != operand.names and "paired with" in str(error)
                continue
            if result.names != expected.names:
                result = result.align_as(expected)
            wb.testing.assert_close(result, expected, msg=f"operand {at} as {order}")


@pytest.mark.parametrize("name", CASES)
def test_the_order_of_storage_changes_nothing(name):
    function, operands = CASES[name][0], operands_of(name)
    check_orders(function, operands, function(*operands))


@pytest.mark.parametrize("name", CASES if IS_FULL else list(CASES)[::7])
def test_nor_does_it_when_compiled(name):
    function, operands = CASES[name][0], operands_of(name)
    check_orders(wb.compile(function), operands, function(*operands))


@pytest.mark.parametrize(
    "name", [name for name in CASES if any(len(each) == 1 for each in CASES[name][2::2])]
)
def test_a_vector_with_a_misspelt_name_raises(name):
    function, operands = CASES[name][0], operands_of(name)
    for at, operand in enumerate(operands):
        if operand.ndim == 1:
            with pytest.raises(RuntimeError, match="typo"):
                function(*operands[:at], operand.rename("typo"), *operands[at + 1 :])


def test_every_loss_has_a_case():
    for name in set(F.__all__) - set(CASES):
        assert "reduction" not in inspect.signature(getattr(F, name)).parameters, name


def test_class_targets_line_up_and_need_not_be_square():
    scores, target = wb.randn(2, 4, 3, names=tuple("bct")), wb.randint(4, (2, 3)).rename(*"bt")
    assert F.cross_entropy(scores, target.T).item() == F.cross_entropy(scores, target).item()


def test_a_loss_after_linear_is_no_outer_product():
    x = real("bf")
    with pytest.raises(RuntimeError, match="target"):
        F.mse_loss(nn.Linear(N, N)(x), x.rename("b", "target"))


def test_batches_of_different_names_are_not_paired():
    x, lengths = real("bt"), wb.tensor([3, 2, 1], names=("t",))
    for call in (
        lambda: wb.utils.data.TensorDataset(x, x.T),
        lambda: nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True),
        lambda: F.grid_sample(real("bchw"), wb.zeros(N, N, N, 2, names=tuple("hbwx"))),
    ):
        with pytest.raises(RuntimeError, match="paired with"):
            call()


def test_saved_state_lines_up_by_name():
    model = nn.ParameterDict({"a": wb.zeros(1), "w": wb.zeros(2, 3, names=("o", "i"))})
    saved = wb.rand(3, 2, names=("i", "o"))
    with pytest.raises(RuntimeError, match=r"(?s)typo.*Nothing was loaded"):
        model.load_state_dict({"a": wb.ones(1), "w": saved.T.rename(o="typo")})
    assert model["a"].item() == 0
    model.load_state_dict({"a": wb.ones(1), "w": saved})
    assert model["w"].tolist() == saved.T.tolist()

    optimizer = wb.optim.SGD([model["w"]], momentum=0.9)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {0: {"momentum_buffer": saved}}})
    assert optimizer.state[model["w"]]["momentum_buffer"].tolist() == saved.T.tolist()


def test_a_mask_for_self_attention_may_name_the_keys():
    x, mask = real("btf"), real("bt").unsqueeze(1)
    expected = F.scaled_dot_product_attention(x, x, x, mask.rename(None))
    assert wb.equal(F.scaled_dot_product_attention(x, x, x, mask), expected)
