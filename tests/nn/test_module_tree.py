import workbench as wb
from support.markup import HOSTILE, visible_text
from workbench import nn


def lines(module):
    return " ".join(visible_text(module).split())


def test_the_tree_lists_layers_parameters_and_buffers():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4).eval(), nn.LazyLinear(2))
    model[0].bias.requires_grad_(False)
    text = lines(model)
    assert "Sequential 24 parameters (4 frozen) so far · 136 B · cpu · training mode" in text
    assert "weight float32[4, 3] 12 bias float32[4] 4 frozen" in text
    assert "running_mean float32[4] buffer" in text
    assert "eval mode" in text and "not known until the first call" in text


def test_what_is_shared_is_counted_once():
    first, second = nn.Linear(3, 3, bias=False), nn.Linear(3, 3, bias=False)
    second.weight = first.weight
    text = lines(nn.Sequential(first, second, first))
    assert "9 parameters" in text and "same as 0.weight" in text and text.endswith("same as 0")


def test_like_layers_share_a_row_and_a_large_tree_starts_folded():
    same = nn.ModuleList(nn.Linear(1000, 1000, device="meta") for _ in range(50))
    assert "0 … 49 50 × Linear" in lines(same) and "50,050,000" in lines(same)
    unlike = nn.Sequential(*(nn.Sequential(nn.Linear(at, 1), nn.ReLU()) for at in range(1, 30)))
    assert "<details open>" not in unlike._repr_html_()
    assert "<details open>" in unlike[:3]._repr_html_()


def test_the_tree_does_not_depend_on_values_and_names_stay_text():
    assert nn.Linear(3, 4)._repr_html_() == nn.Linear(3, 4)._repr_html_()
    model = nn.ModuleDict({HOSTILE: nn.ReLU()})
    model.register_buffer("edges", wb.eye(2).to_sparse())
    assert "<script>" in lines(model) and "edges" in lines(model)
    assert "0 parameters" in lines(nn.Module())


def test_a_class_with_its_own_text_keeps_it():
    class Quiet(nn.Module):
        def __repr__(self):
            return "quiet"

    assert Quiet()._repr_html_() is None
