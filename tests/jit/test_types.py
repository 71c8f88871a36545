import ast
import typing

import pytest

import workbench as wb
from workbench.jit import types
from workbench.jit.types import FLOAT, INT, NONE, STR, list_of, optional, tuple_of


@pytest.mark.parametrize(
    ("source", "spelling"),
    [
        ("tuple[wb.Tensor, list[int]]", "Tuple[Tensor, List[int]]"),
        ("typing.Optional[dict[str, float]]", "Optional[Dict[str, float]]"),
        ("None | str | int", "Union[int, str, NoneType]"),
        ("tuple[()]", "Tuple[()]"),
        ("list['wb.Tensor']", "List[Tensor]"),
    ],
)
def test_text_and_objects_give_the_same_type(source, spelling):
    found = types.from_ast(ast.parse(source, mode="eval").body)
    assert found == types.from_annotation(eval(source, {"wb": wb, "typing": typing}))
    assert repr(found) == spelling


def test_subtypes_and_unification():
    assert types.is_subtype(tuple_of([INT]), tuple_of([optional(INT)]))
    assert not types.is_subtype(list_of(INT), list_of(optional(INT)))
    assert types.unify(tuple_of([NONE]), tuple_of([INT])) == tuple_of([optional(INT)])
    assert types.unify(INT, FLOAT) is None


def test_values_from_python():
    assert repr(types.type_of({"a": [1, None]})) == "Dict[str, List[Optional[int]]]"
    assert repr(types.convert((1, 2), list_of(FLOAT))) == "[1.0, 2.0]"
    assert types.convert(wb.float32, optional(INT)) == 6
    assert not types.has_type(True, INT)
    with pytest.raises(TypeError, match="expected a value of type str"):
        types.convert(1, STR)
