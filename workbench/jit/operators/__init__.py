"""aten's and prim's operators, which are all that a script can call, on the library's ops."""

from workbench.jit.operators.codes import encode
from workbench.jit.operators.forms import BUILTINS, attribute_form, method_form, script_form
from workbench.jit.operators.namespace import aten, invoke
from workbench.jit.operators.operator_table import (
    NoOverload,
    Operator,
    UnknownOperator,
    exists,
    is_in_place,
    keyword_name,
    resolve,
)
from workbench.jit.operators.versions import changes_meaning

__all__ = [
    "BUILTINS",
    "NoOverload",
    "Operator",
    "UnknownOperator",
    "aten",
    "attribute_form",
    "changes_meaning",
    "encode",
    "exists",
    "invoke",
    "is_in_place",
    "keyword_name",
    "method_form",
    "resolve",
    "script_form",
]
