"""aten's and prim's operators, which are all that a script can call, on the library's ops."""

from workbench.jit.operators.codes import encode as encode
from workbench.jit.operators.forms import (
    BUILTINS as BUILTINS,
    attribute_form as attribute_form,
    method_form as method_form,
    script_form as script_form,
)
from workbench.jit.operators.namespace import aten as aten, invoke as invoke
from workbench.jit.operators.operator_table import (
    NoOverload as NoOverload,
    Operator as Operator,
    UnknownOperator as UnknownOperator,
    exists as exists,
    is_in_place as is_in_place,
    keyword_name as keyword_name,
    resolve as resolve,
)
from workbench.jit.operators.versions import changes_meaning as changes_meaning
