"""Source given as text: its results against Python's own, its errors and its limits."""

import _thread
import enum
import random
import re
import threading
import typing

import pytest

import workbench as wb
from support.script_archives import reloaded
from support.script_cases import CALLS, SOURCE, assert_same, call
from workbench.jit.errors import CompileError


@pytest.fixture(scope="module")
def unit():
    return wb.jit.compile(SOURCE)


@pytest.fixture(scope="module")
def python():
    names = {"torch": wb, "Tensor": wb.Tensor, **vars(typing), "__name__": __name__}
    exec(SOURCE, names)
    return names


def function(body, signature="x"):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return wb.jit.compile(f"def f({signature}):\n{lines}").f


@pytest.mark.parametrize("name", CALLS)
def test_a_script_does_what_python_does(unit, python, name):
    compiled = getattr(unit, name)
    for way in (compiled, reloaded(compiled)):
        for arguments in CALLS[name]:
            assert_same(call(way, arguments, wb), call(python[name], arguments, wb))


def random_block(draw, depth, is_in_loop):
    lines = []
    for _ in range(draw.randint(1, 3)):
        a, b, n = draw.choice("abc"), draw.choice("abc"), draw.randint(2, 5)
        kind = draw.choice(["set", "set", "if", "if", "for", "while", "exit"] if depth else ["set"])

        def inner(is_in_loop=is_in_loop):
            return ["  " + line for line in random_block(draw, depth - 1, is_in_loop)]

        exits = [f"return {a} + {n}"] + ["break", "continue"] * 2 * is_in_loop
        if kind == "set":
            lines += [draw.choice([f"{a} = ({a} * {n} + {b} + 1) % 101", f"{a}, {b} = {b}, {a}"])]
            lines += [draw.choice(exits)] * (draw.random() < 0.15)
        elif kind == "if":
            lines += [f"if {a} % {n} == 0 or {a} > {b} > 40:", *inner()]
            lines += ["else:", *inner()] if draw.random() < 0.5 else []
        elif kind == "for":
            lines += [f"for i in range({a} % {n}):", f"  {b} += i", *inner(True)]
        elif kind == "while":
            lines += [f"while fuel > 0 and {a} % {n} != 1:", "  fuel -= 1", *inner(True)]
        else:
            lines += [f"if {a} < {b}:", "  " + draw.choice(exits)]
    return lines


def test_random_control_flow_does_what_python_does():
    for seed in range(150):
        body = ["fuel = 20", *random_block(random.Random(seed), 4, False), "return a + 7 * b - c"]
        source = "def f(a: int, b: int, c: int) -> int:\n" + "".join(f"  {x}\n" for x in body)
        exec(source, names := {})
        compiled = wb.jit.compile(source).f
        for way in (compiled, wb.jit.compile(compiled.code).f):
            for inputs in [(0, 1, 2), (60, 45, 7), (14, 99, 3), (8, 8, 88)]:
                assert way(*inputs) == names["f"](*inputs), source


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return [i * j for i in range(3) for j in range(i) if j or i == 1]", [0, 2]),
        ("first, *rest = 1, 2.0, 'c'\nreturn rest", (2.0, "c")),
        ("return list(reversed(range(3))), 1 < 2 < 2, max(1, 5, 3)", ([2, 1, 0], False, 5)),
        ("return x[..., wb.tensor([1])].shape, x[:, [0, 0, 1]].shape", ([3, 1], [3, 3])),
        ("return F.relu(workbench.neg(x)).sum().item() + math.floor(math.pi)", 3.0),
        ("n = 0\nwhile True:\n    n += 1\n    if n > 3:\n        return n", 4),
        ("return f'{{{x.dim()}}} {None}'", "{2} None"),
        ("return torch.stft(x.view(6), 4, 1, 4, x.view(6)[:4], return_complex=True).shape", [3, 7]),
        ("if x.dim() > 5:\n    return 1", None),
    ],
)
def test_more_than_pytorch_accepts(body, expected):
    compiled = function(body)
    assert compiled(wb.ones(3, 2)) == reloaded(compiled)(wb.ones(3, 2)) == expected


def test_the_graph_and_the_code_are_the_same_each_time():
    f = function("for i in range(n):\n    x = x * 2\nreturn x", "x, n: int")
    assert str(f.graph) == (
        "f(%x : Tensor, %n : int):\n"
        "  %0 : bool = prim::Constant[value=True]()\n"
        "  %x.1 : Tensor = prim::Loop(%n, %0, %x)\n"
        "    block0(%i : int, %x.2 : Tensor):\n"
        "      %1 : int = prim::Constant[value=2]()\n"
        "      %x.3 : Tensor = aten::mul(%x.2, %1)\n"
        "      %2 : bool = prim::Constant[value=True]()\n"
        "      -> (%2, %x.3)\n"
        "  return (%x.1)"
    )
    assert "Location" not in str(wb.jit.compile(SOURCE).calling.inlined_graph)
    assert "for i in range(n):\n    x0 = torch.mul(x0, 2)\n" in f.code


@pytest.mark.parametrize(
    ("body", "message", "culprit"),
    [
        ("return x + y", "undefined value y", "y"),
        ("return x + 'a'", "aten::add", "x + 'a'"),
        ("return x.nonsense()", "no attribute or method 'nonsense'", "x.nonsense"),
        ("return torch.nonsense(x)", "nonsense is not available", "torch.nonsense"),
        ("if x.dim():\n    y = 1\nreturn y", "not given a value in both branches", "y"),
        ("y = 1\nif x.dim():\n    y = 'a'\nreturn y", "of type str in one branch", "y"),
        ("n = 0\nfor r in x:\n    n = n + r\nreturn n", "int before the loop", "for r"),
        ("y: Optional[Tensor] = x\nreturn y.dim()", "is not None", "y.dim"),
        ("y: int = 1.5", "must be of type int", "y: int"),
        ("return (1, 'a')[x.dim()]", "constant integer", "(1, 'a')"),
        ("return f(x)", "calls itself", "f(x)"),
        ("g = lambda: 1", "Lambda", "lambda"),
        ("try:\n    pass\nexcept:\n    pass", "Try", "try"),
        ("import os", "Import", "import"),
        ("return x +", "invalid syntax", ""),
        ("é = 'é'; return é + nothing", "undefined value", "nothing"),
    ],
)
def test_a_compile_error_points_at_its_cause(body, message, culprit):
    with pytest.raises(RuntimeError, match=message) as caught:
        function(body)
    line, caret = str(caught.value).splitlines()[-2:]
    assert line[caret.index("^") :].startswith(culprit)


def test_a_run_time_error_shows_each_call(unit):
    source = "def inner(a, b):\n  return 1 + a @ b\ndef outer(a):\n  return inner(a, a)\n"
    with pytest.raises(wb.jit.Error) as caught:
        wb.jit.compile(source).outer(wb.ones(2, 3))
    assert str(caught.value).splitlines()[-6:] == [
        '  File "<script>", line 2',
        "    return 1 + a @ b",
        "               ^",
        '  File "<script>", line 4',
        "    return inner(a, a)",
        "           ^",
    ]
    with pytest.raises(ValueError, match="n is -1"):
        unit.checking(-1)
    with pytest.raises(AssertionError, match="x is missing"):
        unit.asserting(None)
    with pytest.raises(IndexError):
        unit.listing([])


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((1,), {}, "type Tensor for argument 'x', but got int"),
        ((), {}, "missing value for argument 'x'"),
        ((wb.ones(1), "2"), {}, "type float for argument 'scale'"),
        ((wb.ones(1), 1.0, 2.0, 3.0), {}, "at most 3"),
        ((wb.ones(1),), {"size": 1}, "unknown or repeated argument 'size'"),
    ],
)
def test_arguments_are_checked(unit, args, kwargs, message):
    for kind in (RuntimeError, TypeError):
        with pytest.raises(kind, match=message):
            unit.scaled(*args, **kwargs)


def test_lists_are_not_shared_between_calls():
    f = function("fresh = [1]\nfresh.append(2)\nitems.append(3)\nreturn fresh, items", "items=[0]")
    assert f() == f() == ([1, 2], [0, 3])


def test_gradients_come_back_on_after_an_error():
    f = function("with torch.no_grad():\n    y = x[n] * 2\nreturn y, x * 2", "x, n: int")
    x = wb.ones(2, requires_grad=True)
    assert [each.requires_grad for each in f(x, 0)] == [False, True]
    with pytest.raises(IndexError):
        f(x, 5)
    assert wb.is_grad_enabled()


@pytest.mark.parametrize(
    "expression",
    [
        *("x.__class__", "x._storage", "x.data_ptr.__self__", "getattr(x, '__dict__')"),
        *("open('f')", "eval('1')", "__import__('os')", "type(x)", "globals()", "f.__globals__"),
        *("torch.load('f')", "torch.save(x, 'f')", "torch.jit.load('f')", "torch.__file__"),
        *("torch.from_file('f')", "torch.serialization.os", "F.wb", "math.__loader__", "x.numpy()"),
    ],
)
def test_python_is_out_of_reach(expression):
    with pytest.raises(CompileError):
        function(f"return {expression}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x" + " " * 2_000_000, "limit is 2000000"),
        ("return " + "-" * 200 + "x", "nest more than 100"),
        ("return " + "x + " * 100_000 + "x", "100 deep"),
        ("return " + "(" * 1000 + "x" + ")" * 1000, "too many nested"),
        ("x = (x, x)\n" * 100, "over 5000 parts"),
        ("x = [x]\n" * 100, "over 30 deep"),
        ("if x.dim() == 1:\n    return 1\n" * 1000, "nest too deeply"),
        ("return 2 ** 64 + 99999999999999999999", "64 bits"),
        ("return '\0'", "null bytes"),
    ],
    ids=range(9),
)
def test_limits(body, message):
    with pytest.raises(CompileError, match=message):
        function(body)


def test_code_that_could_not_be_loaded_is_not_saved():
    f = function("".join(f"if n == {n}:\n    return {-n}\n" for n in range(90)), "n: int")
    assert (f(89), f(90)) == (-89, None)
    with pytest.raises(RuntimeError, match="nest over 75 deep"):
        reloaded(f)


def test_unrolling_is_limited(monkeypatch):
    monkeypatch.setattr("workbench.jit.language.builder.MAX_NODES", 2000)
    loops = "".join(f"{' ' * n}for a in t:\n" for n in range(12))
    with pytest.raises(CompileError, match="more than 2000 nodes"):
        function(f"t = (1,) * 9\n{loops}{' ' * 12}pass")


def test_an_endless_loop_yields_to_an_interrupt():
    spin = function("while True:\n    n += 1", "n: int")
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        spin(0)
    timer.join()


def test_mutated_source_compiles_or_is_refused():
    pieces = SOURCE.split("\n\n")
    words = [*re.findall(r"\w+|[^\w\s]", SOURCE), "*", "None", "...", "self", "()", "[]", "-1"]
    refused = 0
    for seed in range(1500):
        draw = random.Random(seed)
        tokens = re.findall(r"\w+|\s+|.", draw.choice(pieces[3:]))
        for _ in range(draw.randint(1, 2)):
            place = draw.choice([n for n, each in enumerate(tokens) if each.strip()])
            alike = [each for each in words if each[0].isalnum() == tokens[place][0].isalnum()]
            tokens[place] = draw.choice(alike)
        try:
            unit = wb.jit.compile("\n".join([*pieces[:3], "".join(tokens)]))
        except CompileError:
            refused += 1
        else:
            assert all(each.code for each in unit.get_functions())
    assert 500 < refused < 1490


@pytest.mark.parametrize(("operator", "expected"), [("&", 2), ("|", 7), ("^", 5), ("<<", 48)])
@pytest.mark.parametrize("form", ["x[...] = x {} 3", "x[0] {}= 3"])
def test_a_bitwise_result_is_written_to_its_place(form, operator, expected):
    unit = wb.jit.compile(f"def f(x):\n    {form.format(operator)}\n    return x\n")
    assert unit.f(wb.tensor([6])).tolist() == [expected]


def test_an_enum_whose_names_could_not_be_written_as_code_is_refused():
    with pytest.raises(TypeError, match="must be identifiers"):
        wb.jit.script(enum.Enum("Odd", {"a = 1\nb": 1}))


def test_starred_items_and_optional_flags():
    unit = wb.jit.compile("""
        def f(a: List[int], flag: Optional[bool]):
            copy = [*a]
            copy.append(9)
            return copy, [0, *a, *(5, 6), *a], tuple(x + 1 for x in (1, 2.5)), bool(flag)
    """)
    assert unit.f([1], None) == ([1, 9], [0, 1, 5, 6, 1], (2, 3.5), False)
    assert unit.f([], True) == ([9], [0, 5, 6], (2, 3.5), True)
