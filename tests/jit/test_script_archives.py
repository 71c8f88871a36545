"""Archives that are old, unusual, damaged or hostile."""

import copy
import io
import random
import zipfile

import pytest

import workbench as wb
from support.script_archives import (
    archive_of,
    members_of,
    module_with,
    pickled_object,
    reloaded,
    saved,
    zipped,
)
from support.shared_files import shared_file
from workbench import nn

DIVIDES = "return torch.div(x, 2)"


def test_an_old_version_keeps_its_meaning_when_it_is_saved():
    old, new, x = module_with(DIVIDES, version=3), module_with(DIVIDES), wb.tensor([7])
    wrapped = wb.jit.script(nn.Sequential(old))
    assert [m(x).item() for m in (old, reloaded(old), reloaded(wrapped), new)] == [3, 3, 3, 3.5]
    with pytest.raises(RuntimeError, match="aten::div means something else"):
        saved(wb.jit.script(nn.Sequential(old, new)))


def test_unknown_ops_load_and_raise_only_when_they_run():
    m = module_with(
        "if torch.gt(torch.dim(x), 1):\n"
        "  a, b, = ops.vision.nms(x, 0.5)\n"
        "  y = torch.add(torch.brand_new(a[0]), b.size())\n"
        "else:\n"
        "  y = x\n"
        "return torch.mul(y, 2)"
    )
    for each in (m, reloaded(m), reloaded(wb.jit.script(nn.Sequential(m)))[0]):
        assert each.unsupported_ops() == ["aten::brand_new", "vision::nms"]
        assert "ops.vision.nms(x, 0.5)" in each.code and "vision::nms" in str(each.graph)
        assert each(wb.ones(1)).item() == 2
        with pytest.raises(RuntimeError, match="vision::nms is not supported"):
            each(wb.ones(1, 1))


def test_a_class_written_in_cpp_has_an_empty_file():
    code = "class M(Module):\n  a : Optional[__torch__.torch.classes.quantized.Packed]\n"
    empty = {"code/__torch__/torch/classes/quantized.py": ""}
    assert wb.jit.load(archive_of(code, {"a": None}, **empty)).a is None


def test_extra_files_and_shared_memory(tmp_path):
    eager = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    eager[1].weight = eager[0].weight
    eager[1].bias.requires_grad_(False)
    wb.jit.script(eager).save(tmp_path / "m.pt", {"labels.txt": "é", "a/b": b"\0"})
    extra = {"labels.txt": "", "a/b": "", "absent": "kept"}
    m = wb.jit.load(tmp_path / "m.pt", _extra_files=extra)
    assert extra == {"labels.txt": "é".encode(), "a/b": b"\0", "absent": "kept"}
    assert m[0].weight is m[1].weight
    assert [each.requires_grad for each in m.parameters()] == [True, True, False]


def test_each_loader_points_to_the_other(tmp_path):
    wb.save({}, tmp_path / "weights.pt")
    with pytest.raises(RuntimeError, match="weights.pt: this is a checkpoint.*wb.load"):
        wb.jit.load(tmp_path / "weights.pt")
    with pytest.raises(RuntimeError, match="wb.jit.load"):
        wb.load(io.BytesIO(saved(wb.jit.script(nn.ReLU()))))
    with pytest.raises(FileNotFoundError, match="absent.pt"):
        wb.jit.load(tmp_path / "absent.pt")
    with pytest.raises(TypeError, match="wb.jit.script"):
        wb.jit.save(nn.ReLU(), tmp_path / "m.pt")


FAKE = "class Fake:\n  shape : Any\n  grad_fn : Any\n"
OTHER = "class Other(Module):\n  T : Tensor\n  def get(self) -> Tensor:\n    return self.T\n"


@pytest.mark.parametrize(
    "body",
    [
        "return x.__class__",
        "return self.__class__",
        "return self._script_class",
        "return self.parameters()",
        "return self.save('stolen')",
        "return getattr(self, '__dict__')",
        "return x.numpy()",
        "return x.register_hook(x)",
        "return open('stolen', 'w')",
        "return __import__('os')",
        "return torch.save(x, 'stolen')",
        "return torch.from_file('stolen', True, 1)",
        "return torch.load('stolen')",
        "return torch.__getattribute__(x, 'grad_fn')",
        "return ops.prim.GetAttr(x, 'grad_fn')",
        "return ops.prim.PythonOp(x)",
        "return __torch__.os.system('true')",
        "return unchecked_cast(__torch__.Fake, x).grad_fn",
        "unchecked_cast(__torch__.Fake, x).shape = 1",
        "return unchecked_cast(__torch__.Other, x).get()",
        "return uninitialized(__torch__.Other).get()",
        "return torch.add(unchecked_cast(Tensor, self), 1)",
        "import os",
    ],
)
def test_an_archive_cannot_reach_python(body, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    m = module_with(body, "x: Tensor) -> Any", FAKE + OTHER)
    with pytest.raises(RuntimeError):
        m(wb.ones(1, 1))
    assert list(tmp_path.iterdir()) == []


def test_a_format_string_cannot_reach_attributes():
    m = module_with("return torch.format('{0.__class__} {}', x.dim())", "x: Tensor) -> str")
    assert m(wb.ones(1)) == "{0.__class__} 1"


def holding(declaration, value):
    """An archive whose module has the attribute `a`, made by these pickle instructions."""
    return archive_of(f"class M(Module):\n  {declaration}\n", b"}X\1\0\0\0a" + value + b"s")


DOUBLING = b"]q\0" + b"0](h\0h\0eq\0" * 40
LOOPING = "class M(Module):\n  def __setstate__(self, s: Any):\n    while True:\n      pass\n"
LISTS = "class M(Module):\n  a : Any\nclass N:\n  b : " + "List[" * 28 + "int" + "]" * 28 + "\n"


def object_with(value):
    return pickled_object("N", b"}X\1\0\0\0b" + value + b"s")


# Many objects that would each get a copy of one long list.
SHARED = b"](]q\1(" + b"]" * 5_000 + b"e" + object_with(b"h\1") * 500 + b"e"
# A list that is empty when the first object gets it, and vast when the second does.
GROWN = b"](" + object_with(b"]q\1") + b"]q\0" + b"0](h\0h\0eq\0" * 26 + b"0h\1h\0a"
GROWN += object_with(b"h\1") + b"e"
VAST = "[*(" * 5 + "0" + ",) * 999]" * 5
CYCLE = "class M(Module):\n  a : __torch__.T\nclass T(NamedTuple):\n  t : __torch__.T\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"<html>", "no TorchScript archive.*HTML"),
        (archive_of("class M(Module):\n  pass\n")[:-30], "truncated"),
        (archive_of("class M(Module):\n  pass\n", version=11), "version is b'11'"),
        (archive_of("class N(Module):\n  pass\n"), "does not define the class __torch__.M"),
        (archive_of("class M(Module:\n"), "invalid syntax"),
        (archive_of(b"\xff"), "is not text"),
        (archive_of("class M:\n  pass\n"), "not a module"),
        (archive_of("class M(Module):\n  a : int\n"), "lacks the attributes"),
        (archive_of("class M(Module):\n  __parameters__ = ['a']\n"), "not declared as a tensor"),
        (archive_of(f"class M(Module):\n  a : Final[int] = {VAST}\n"), "more than 200000 nodes"),
        (archive_of(CYCLE), "nests too deeply"),
        (archive_of("#" * 2_000_001), "limit is 2000000"),
        (holding("a : Tensor", b"K\1"), "M.a: expected a value of type Tensor"),
        (holding("a : Any", b"cos\nsystem\n"), "os.system, which is not on the allow-list"),
        (holding("a : Any", b"]q\0h\0a"), "nest more than 100"),
        (holding("a : Any", DOUBLING), "exceed the limits"),
        (archive_of(LISTS, b"}X\1\0\0\0a" + SHARED + b"s"), "expands to far more data"),
        (archive_of(LISTS, b"}X\1\0\0\0a" + GROWN + b"s"), "exceed the limits"),
        (holding("a : __torch__.M", pickled_object("M", {"a": None})), "M.a: expected"),
        (holding("__class__ : int", b"K\1"), "special attribute"),
        (holding("_forward_hooks : int", b"K\1"), "cannot be called '_forward_hooks'"),
        (holding("__annotations__['a.b'] = int", b"K\1"), "cannot be called 'a.b'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_with_its_cause(data, message):
    with pytest.raises(RuntimeError, match=message):
        wb.jit.load(data)


RESTORING = """class M(Module):
  __parameters__ = ["w"]
  training : bool
  w : Tensor
  def __setstate__(self, s: int) -> None:
    self.w = torch.full([s], 2.)
    return None
  def forward(self, x: Tensor) -> Tensor:
    return torch.mul(x, self.w)
"""


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m(wb.ones(1)),
        lambda m: m.forward(wb.ones(1)),
        lambda m: m.w,
        lambda m: setattr(m, "training", True),
        lambda m: m.state_dict(),
        repr,
        saved,
        copy.deepcopy,
    ],
)
def test_setstate_runs_at_the_first_use_and_not_while_loading(use):
    m = wb.jit.load(archive_of(RESTORING, b"J\xff\xff\xff\xff"))  # A size of -1.
    assert isinstance(m, wb.jit.ScriptModule) and "torch.mul" in m.code
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"(?s)negative.*torch.full"):
            use(m)


def test_setstate_runs_once_and_outside_whatever_is_recording():
    m = wb.jit.load(archive_of(RESTORING, b"K\2"), returns=wb.Tensor)
    compiled = wb.compile(lambda x: m(x))
    assert compiled(wb.ones(2)).tolist() == [2, 2]
    m.w.data.add_(1)
    assert [compiled(wb.ones(2)).tolist() for _ in range(3)] == [[3, 3]] * 3
    assert type(m) is wb.jit.ScriptModule and [each is m.w for each in m.parameters()] == [True]


def test_a_setstate_that_might_not_end_is_refused_at_the_first_use():
    m = wb.jit.load(archive_of(LOOPING))
    with pytest.raises(RuntimeError, match="M.__setstate__ loops or prints"):
        repr(m)


def test_a_pickle_cannot_make_setstate_run():
    shown_in_an_error = b"c__torch__\nM\n)\x81J\xff\xff\xff\xffb)R"
    with pytest.raises(RuntimeError, match="cannot be called"):
        wb.jit.load(archive_of(RESTORING, shown_in_an_error))


def test_unpacked_size_is_limited():
    members = members_of(archive_of("class M(Module):\n  pass\n"))
    for name, size, message in [
        ("code/a.py", 33 << 20, "bytes of code; the limit"),
        ("data/0", 80 << 20, "would unpack"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            wb.jit.load(zipped(members | {name: bytes(size)}, zipfile.ZIP_DEFLATED))


def test_functions_that_multiply_their_calls_are_not_all_inlined(monkeypatch):
    monkeypatch.setattr("workbench.jit.runtime.simplifying.MAX_INLINED_NODES", 100)
    twice = "def f{0}(n: int) -> int:\n  return __torch__.f{1}(__torch__.f{1}(n))\n"
    more = "".join(twice.format(n + 1, n) for n in range(12))
    more += "def f0(n: int) -> int:\n  return torch.add(n, 1)\n"
    m = module_with("return __torch__.f12(n)", "n: int) -> int", more)
    assert m(0) == 4096 and len(m.inlined_graph.nodes) < 200


def test_recursion_is_an_error():
    with pytest.raises(RuntimeError, match="cannot call itself|too deeply"):
        module_with("return self.forward(x)")(wb.ones(1))


def test_mutated_archives_load_or_are_refused():
    whole = shared_file("fixtures/torchscript/generated/control_flow.pt").read_bytes()
    members, loaded = members_of(whole), 0
    names = [name for name in members if name.endswith((".py", ".pkl", "version"))]
    for seed in range(600):
        draw = random.Random(seed)
        name = draw.choice([*names, "data.pkl", "data.pkl", "code/__torch__.py", None])
        data = bytearray(members.get(name, whole))
        for _ in range(draw.randint(1, 2)):
            start, source = draw.randrange(len(data)), draw.randrange(len(data))
            piece = data[source : source + draw.randint(1, 8)]
            data[start : start + draw.choice([1, len(piece)])] = piece[: draw.choice([1, 8])]
        try:
            m = wb.jit.load(zipped(members | {name: bytes(data)}) if name else data, "cpu")
            m.unsupported_ops(), repr(m), m.state_dict(), saved(m)
            loaded += 1
        except RuntimeError as error:
            assert str(error)
    assert 5 < loaded < 500
