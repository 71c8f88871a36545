"""What `pickle` made of our objects in the first release must stay readable."""

import pickle
from operator import attrgetter
from pathlib import Path

import pytest

import workbench as wb


def test_the_first_releases_pickle():
    saved = pickle.loads((Path(__file__).parent / "sample.pickle").read_bytes())
    tensor, parameter = saved["tensor"], saved["parameter"]
    assert (tensor.tolist(), tensor.dtype, tensor.names) == ([[1, 2]], wb.bfloat16, ("a", "b"))
    assert (type(parameter), parameter.item(), parameter.requires_grad) == (
        wb.nn.Parameter,
        0.5,
        True,
    )
    assert saved["sparse"].to_dense().tolist() == [0, 3]
    assert saved["quantized"].int_repr().tolist() == [5]
    assert saved["words"] == (wb.float64, wb.device("cuda:1"), (2,))

    wb.set_rng_state(saved["random"])
    assert wb.initial_seed() == 7


def unpickled(name):
    return pickle.loads(Path(__file__).with_name(f"sample.{name}.pickle").read_bytes())


def test_the_first_releases_modules():
    saved = unpickled("modules")
    modules = saved["modules"]
    assert list(modules.state_dict()) == saved["keys"]
    states, _ = modules["lstm"](modules["embedding"](wb.tensor([0, 2, 1])))
    output = modules["layers"][0](states + modules["extra"][0])
    wb.testing.assert_close(output, wb.tensor(saved["output"]))


def test_training_resumes_from_the_first_releases_pickle():
    saved = unpickled("training")
    model, optimizer = saved["model"], saved["optimizer"]
    optimizer.zero_grad()
    model(wb.arange(10.0).sin().view(2, 1, 5)).square().sum().backward()
    optimizer.step()
    saved["scheduler"].step()
    assert optimizer.param_groups[0]["lr"] == 0.025
    assert model.scratch.tolist() == [1]
    optimizer.register_state_dict_post_hook(lambda _, state: state | {"epoch": 3})
    assert optimizer.state_dict()["epoch"] == 3
    assert list(model.state_dict()) == list(saved["next"])
    # The bias before a batch norm has a gradient of rounding errors, which Adam magnifies.
    del saved["next"]["0.bias"]
    for name, values in saved["next"].items():
        wb.testing.assert_close(model.state_dict()[name], wb.tensor(values), atol=1e-4, rtol=0)


def test_the_first_releases_one_cycle_goes_on_as_it_would_have():
    saved = unpickled("cycle")
    fresh = wb.optim.lr_scheduler.OneCycleLR(wb.optim.SGD(wb.ones(1), momentum=0.9), 0.5, 7)
    fresh.optimizer.load_state_dict(saved["optimizer"])
    fresh.load_state_dict(saved["state"])
    for scheduler in (saved["scheduler"], fresh):
        for rate in saved["next"]:
            scheduler.step()
            assert scheduler.get_last_lr() == [rate]


def saved_generators(name):
    """A generator from a pickle and one from a state, each with what it drew next."""
    pickled, saved = unpickled(name), wb.load(Path(__file__).with_name(f"sample.{name}.pt"))
    restored = wb.Generator().set_state(saved["state"])
    return [(pickled["generator"], pickled["next"]), (restored, saved["next"])]


def test_a_saved_generator_goes_on_as_it_would_have():
    for generator, expected in saved_generators("twister"):
        assert generator.initial_seed() == 7
        assert wb.randn(3, generator=generator).tolist() == pytest.approx(expected)


def test_the_first_releases_generators_go_on_repeatably_and_not_from_their_start():
    for generators in zip(*(saved_generators("generator") for _ in "ab"), strict=True):
        first, second = (generator for generator, _ in generators)
        start = wb.Generator().manual_seed(first.initial_seed())
        drawn = [wb.rand(3, generator=each).tolist() for each in (first, second, start)]
        assert first.initial_seed() == 7
        assert drawn[0] == drawn[1] != drawn[2]


def test_functions_classes_and_results_are_found_after_their_modules_move():
    named, results = pickle.loads((Path(__file__).parent / "sample.functions.pickle").read_bytes())
    wrong = [name for name, found in named.items() if found is not attrgetter(name)(wb)]
    # These two come back as the bodies of today's functions.
    assert (len(named) > 1000, wrong) == (True, ["linalg.cross", "linalg.multi_dot"])
    assert results["x.max(0)"].indices.tolist() == [0, 1]
    assert pickle.loads(pickle.dumps(named)) == named


@pytest.mark.parametrize(
    "path",
    """
    extremes.MinAndMax factorizations.USV factorizations.Reflectors floating_point.Parts
    factorizations.TriangularSolution histograms.Histogram matrices.determinants.SignAndLog
    matrices.eigen.Eigen matrices.elimination.LUFactors matrices.elimination.LUFactorsAndInfo
    matrices.elimination.PLU matrices.least_squares.LeastSquares matrices.orthogonal.QR
    matrices.singular.SVD matrices.solving.SolveResult matrices.solving.InverseResult
    matrices.symmetric.CholeskyResult matrices.symmetric.LDLFactors
    matrices.symmetric.LDLFactorsAndInfo
    """.split(),  # noqa: SIM905
)
def test_the_first_releases_named_results_are_found(path):
    module, _, name = path.rpartition(".")
    found = pickle.loads(f"cworkbench.ops.{module}\n{name}\n.".encode())
    assert found is getattr(wb.return_types, name)
