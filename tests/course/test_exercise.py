"""What a check does, whatever the exercise."""

import pytest

import workbench as wb
from workbench.course import WrongAnswer, exercise, size


@exercise(
    inputs=lambda trial: (wb.randn(size(3, 5), size(6, 9), requires_grad=True),),
    hints=["Use <exp>.", "Divide by the `sum`."],
    forbid=["softmax", "@"],
    loops=False,
    mistakes={"That is the other dimension.": lambda x: x.softmax(0)},
)
def chances(
    x: wb.Tensor,
) -> wb.Tensor:
    # Each row adds up to 1.
    return x.exp() / x.exp().sum(1, keepdim=True)


right = chances.reference


def unanswered(x):
    raise NotImplementedError


def unfinished(x):
    result = right(x)  # noqa: F841
    raise NotImplementedError


def broken(x):
    return x.exp() / x.exp().sum(1)


def shortcut(x):
    return x.softmax(1)


def overwriting(x):
    return right(x.detach().sub_(1))


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda x: None, "Is a `return` missing?"),
        (lambda x: right(x).tolist(), "Expected a tensor"),
        (lambda x: right(x).T, "looks transposed"),
        (lambda x: right(x) > 0, "holds booleans, not floats"),
        (lambda x: right(x) * 2, "looks scaled"),
        (lambda x: right(x) * wb.nan, "NaN"),
        (lambda x: right(x.T).T, "That is the other dimension."),
        (lambda x: right(x).detach(), "the gradient of `x` is missing"),
        (lambda x: x.exp() / x.exp().sum(1, True).detach(), "Wrong values in the gradient of `x`"),
        (overwriting, "changed its argument `x`"),
        (broken, "The line: `return x.exp() / x.exp().sum(1)`"),
        (lambda x: shortcut(x), "without `softmax`"),
        (lambda x: x.exp() / (x.exp() @ wb.ones(x.size(1), 1)), "without `@`"),
        (lambda x: wb.cat([right(row[None]) for row in x]), "without a Python loop"),
        (unfinished, "Put a `return` in its place"),
        (lambda x: x.max(1), "take its `.values`"),
        (lambda x: right(x - x.max(1, keepdim=True)), "take its `.values`"),
        (lambda x: x.max(1).exp(), "take its `.values`"),
        (lambda x, y: x, "It raised TypeError"),
        (wb.ones(2), "Give `check` the function itself"),
        (chances, "Give `check` the function itself"),
    ],
)
def test_a_fault_is_named_and_the_same_each_time(answer, words):
    verdict = chances.check(answer)
    assert not verdict and words in repr(verdict)
    assert verdict._repr_html_() == chances.check(answer)._repr_html_()
    assert chances.or_solution(answer) is right


def test_a_right_answer_passes_in_any_grad_mode_and_precision():
    def double(x):
        return right(x.double())

    with wb.no_grad():
        assert repr(chances.check(double)) == "✓ chances: Right, in 5 of 5 trials."
    assert chances.or_solution(double) is double


def test_help_comes_in_steps():
    verdict = chances.check(unanswered)
    assert verdict.status == "unanswered"
    html = verdict._repr_html_()
    assert html.index("Hint 1") < html.index("&lt;exp&gt;") < html.index("Hint 2")
    assert html.index("Hint 2") < html.index("</details>") and "keepdim" not in html
    assert "sum" not in repr(chances.hint(1)) and "hint(2)" in repr(chances.hint(1))
    assert "sum" in repr(chances.hint(9)) and "solution()" in repr(chances.hint(9))
    assert repr(chances.solution()).splitlines()[1:3] == [
        "def chances(x):",
        "    # Each row adds up to 1.",
    ]


def test_marking_raises_and_tries_unseen_inputs(monkeypatch):
    seen = set()
    assert chances.check(lambda x: seen.add(x.sum().item()) or right(x))

    def by_heart(x):
        return right(x) if x.sum().item() in seen else x

    assert chances.check(by_heart)
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert chances.check(right)
    for answer in (by_heart, unanswered):
        with pytest.raises(WrongAnswer):
            chances.check(answer)


def test_a_small_input_is_spelled_out():
    total = exercise(inputs=lambda trial: (wb.tensor([[1, 2.5]]),), hints=[])(lambda x: x.sum())
    assert "`x`, a tensor of shape [1, 2]: [[1, 2.5]]." in total.check(wb.mean).message
