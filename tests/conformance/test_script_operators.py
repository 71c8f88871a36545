"""The operator table against PyTorch's schemas, its samples of each op, and its interpreter."""

import inspect
import os
import random
import re
import warnings

import pytest

pytest.importorskip("torch")

import torch

import workbench as wb
from support import script_calls
from support.opinfo import entries
from workbench.jit.operators import encode, operator_table, schemas

pytestmark = pytest.mark.filterwarnings("ignore")


def registered(name):
    return torch._C._jit_get_schemas_for_operator(name)


def outline(schema):
    """What decides whether a call fits, and what it means."""
    return [
        (each.name, str(each.type).replace("Scalar", "number"), each.kwarg_only)
        + (() if each.name == "dtype" else (each.has_default_value(), each.default_value))
        for each in schema.arguments
        if each.name != "out"
    ], [str(each.type) for each in schema.returns]


def test_every_tensor_schema_is_one_of_pytorchs():
    wrong = []
    for name, signatures in operator_table.tensor_signatures().items():
        theirs = [outline(each) for each in registered(name)]
        for text in signatures:
            spelled = str(schemas.parse(name, text)).replace("Tensor!", "Tensor(a!)")
            found = outline(torch._C.parse_schema(spelled))
            # An overload with `out=` leaves out the options that `out` itself decides.
            if found not in theirs and not ("out)" in text and "OPTIONS" in text):
                wrong.append(spelled)
    assert wrong == []


def test_no_op_of_the_library_is_missing():
    spaces = {"": (wb, wb.Tensor, wb.nn.functional), "linalg_": [wb.linalg]}
    spaces |= {"fft_": [wb.fft], "special_": [wb.special]}
    missing = {
        prefix + name
        for prefix, group in spaces.items()
        for space in group
        for name in dir(space)
        if hasattr(space, name) and not inspect.ismodule(getattr(space, name))
        if registered(f"aten::{prefix}{name}")
        if not operator_table.exists(f"aten::{prefix}{name}")
        and not operator_table.exists(f"prim::{name}")
    }
    # A script must not reach files, and has no storages or streams. The rest are no ops on tensors.
    assert missing <= {
        *("save", "set_", "record_stream", "Generator", "seed", "initial_seed", "_version"),
        *("get_num_threads", "get_autocast_dtype"),
    }


def test_dtypes_have_pytorchs_codes():
    source = "def f(x):\n  return x.dtype\n"
    theirs = torch.jit.CompilationUnit(source).f
    for name, dtype in vars(wb).items():
        if isinstance(dtype, wb.dtype):
            with warnings.catch_warnings(action="ignore"):
                assert encode(dtype) == theirs(torch.empty(0, dtype=getattr(torch, name)))


NAMES = sorted(entries.ENTRIES)


@pytest.mark.parametrize(
    "name", NAMES if os.environ.get("WORKBENCH_FULL") else random.Random(0).sample(NAMES, 25)
)
def test_samples_through_scripts_and_traces(name):
    faults = {call.source: call.faults() for call in script_calls.calls(name, 3)}
    if name in ("to_sparse", "unravel_index"):  # The tracer refuses these two; the rest must work.
        refusals = [each.pop("our trace") for each in faults.values() if "our trace" in each]
        assert refusals and all("cannot trace" in message for message in refusals), refusals
    assert not any(faults.values()), faults


NUMBERS = "7 -7 0 2 2.5 -0.5 0.0 9223372036854775807".split()  # noqa: SIM905
BINARY = [f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "**", "<", "==", "&", "^")]
BINARY += ["min(a, b)", "max(a, b)", "divmod(a, b)", "torch.fmod(a, b)", "torch.atan2(a, b)"]
BINARY += ["-a", "abs(a)", "round(a)", "int(a)", "float(a)", "bool(a)", "str(a)"]
BINARY += [f"torch.{name}(a)" for name in ("sqrt", "log", "exp", "floor", "ceil", "acos", "erf")]


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (RuntimeError, torch.jit.Error):
        return "error"


@pytest.mark.parametrize("expression", BINARY)
def test_arithmetic(expression):
    units, wrong = {}, []
    for a, b in [(eval(a), eval(b)) for a in NUMBERS for b in NUMBERS[:-1]]:
        source = f"def f(a: {type(a).__name__}, b: {type(b).__name__}):\n  return {expression}\n"
        if source not in units:
            try:
                units[source] = torch.jit.CompilationUnit(source).f
            except RuntimeError:
                units[source] = None
            units[source] = units[source] and (units[source], wb.jit.compile(source).f)
        # There PyTorch loses the low bits of a huge int, and an int zero kills its process.
        is_unfair = re.search("%|//|divmod|floor|ceil", expression) and (
            a > 2**53 or repr(b) == "0"
        )
        if units[source] and not is_unfair:
            theirs, ours = (outcome(each, a, b) for each in units[source])
            if expression.startswith("divmod"):  # Its zeros have Python's signs here.
                theirs, ours = theirs.replace("-0.0", "0.0"), ours.replace("-0.0", "0.0")
            if theirs != ours:
                wrong.append((a, b, theirs, ours))
    assert any(units.values())
    assert wrong == []


CONTAINERS = """
s.upper(), s.title(), s.strip(), s.lstrip(" a"), s.split(), s.split(","), s.rsplit(",", 1)
s.find("b"), s.rfind("b"), s.count("b"), s.startswith(" a"), s.endswith("b "), s.index("b", 4)
s.replace("b", "xy"), s.center(14, "*"), s.zfill(12), s.partition(","), s.isalpha(), len(s)
s[1], s[-1], s[1:4], s[::-1], s + "!", "b" in s, s < "b", list(s), ",".join([s, s])
"{} and {}".format(v, 2.0), "%d%% %s" % (3, s), str(d), str((1, None, True)), ord("a"), hex(255)
v[1:], v[::-1], v[-2], v + v, v * 2, sorted(v), v.index(1), v.count(1), 3 in v, v == [3], sum(v)
max(v), min(v), any(v), all(v), v.pop(), v.pop(0), v.copy()
d["a"], d.get("z"), d.get("z", 5), list(d.keys()), d.values(), d.items(), "a" in d, len(d)
d.setdefault("c", 3), d.pop("a"), d.pop("q", 0), dict([("k", 1.5)])
v[9]
d["z"]
v.index(9)
int("12"), float("1.5"), torch.gcd(12, 18), 1 << 62, -9 >> 1
""".strip().splitlines()


@pytest.mark.parametrize("expression", CONTAINERS)
def test_containers(expression):
    source = f"def f(s: str, v: List[int], d: Dict[str, int]):\n  return {expression}\n"
    script = torch.jit.CompilationUnit(source).f
    results = [
        outcome(each, " ab,cb,b ", [3, 1, 2, 1], {"a": 1, "b": 2})
        for each in (script, script_calls.to_workbench(script), wb.jit.compile(source).f)
    ]
    assert results == results[:1] * 3
