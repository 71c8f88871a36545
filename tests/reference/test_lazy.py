"""Swift for TensorFlow's tests of the function builder, in this library's terms."""

import textwrap

import workbench as wb
from support.lazy_operations import operation
from workbench.lazy import FunctionRef, Shape


def check(results, name, expected):
    assert str(wb.lazy.function(results, name)) == textwrap.dedent(expected)


def check_node(op, name, placeholders, *lines):
    takes = ", ".join(f"placeholder_{number}:float" for number in range(placeholders))
    body = "".join(f"  {line}\n" for line in lines)
    assert str(wb.lazy.function(op, name)) == f"\n{name}({takes}) -> () {{\n{body}}}\n"


def test_singleton_inputs():
    a = wb.tensor(10.0)
    with wb.lazy.mode():
        w = wb.lazy.identity(a)
    expected = """
    testSingletonInputs(placeholder_0:float) -> (identity_1:float) {
      Identity_1 = Identity[T=float](placeholder_0)
      return identity_1 = Identity_1:output:0
    }
    """
    check(w, "testSingletonInputs", expected)
    assert w.item() == 10


def test_list_inputs():
    a, b = wb.tensor(10.0), wb.tensor(2.0)
    with wb.lazy.mode():
        w = wb.lazy.add_n([a, b])
    expected = """
    testListInputs(placeholder_0:float, placeholder_1:float) -> (addn_2:float) {
      AddN_2 = AddN[N=2, T=float](placeholder_0, placeholder_1)
      return addn_2 = AddN_2:sum:0
    }
    """
    check(w, "testListInputs", expected)
    assert w.item() == 12


def test_sequence():
    a, b, c = wb.tensor(10.0), wb.tensor(2.0), wb.tensor(3.0)
    with wb.lazy.mode():
        w = a + b * c
    expected = """
    sequence(placeholder_0:float, placeholder_1:float, placeholder_2:float) -> (addv2_4:float) {
      Mul_3 = Mul[T=float](placeholder_1, placeholder_2)
      AddV2_4 = AddV2[T=float](placeholder_0, Mul_3:z:0)
      return addv2_4 = AddV2_4:z:0
    }
    """
    check(w, "sequence", expected)
    assert wb.lazy.is_pending(w)
    assert wb.lazy.function(w)(c, b, a).item() == 23
    assert w.item() == 16


def test_bool_attribute():
    op = operation("MatrixInverse", wb.tensor(10.0), adjoint=True)
    line = "MatrixInverse_1 = MatrixInverse[T=float, adjoint=true](placeholder_0)"
    check_node(op, "boolAttr", 1, line)


def test_int_attribute():
    op = operation("Unpack", wb.tensor(10.0), axis=0, num=1, T=wb.float32)
    check_node(op, "intAttr", 1, "Unpack_1 = Unpack[T=float, axis=0, num=1](placeholder_0)")


def test_float_attribute():
    a, b = wb.tensor(10.0), wb.tensor(20.0)
    op = operation("ApproximateEqual", a, b, T=wb.float32, tolerance=0.01)
    call = "ApproximateEqual[T=float, tolerance=0.01](placeholder_0, placeholder_1)"
    check_node(op, "floatAttr", 2, f"ApproximateEqual_2 = {call}")


def test_string_attribute():
    check_node(
        operation("PrintV2", "Hello!", outputs=0, output_stream="stream"),
        "stringAttr",
        0,
        "Const_0 = Const[dtype=string, value=Tensor<type: string shape: [] values: Hello!>]()",
        'PrintV2_1 = PrintV2[end="\\n", output_stream="stream"](Const_0:output:0)',
    )


def test_shape_attribute():
    op = operation("EnsureShape", wb.tensor(10.0), shape=Shape([5, 6]), T=wb.float32)
    line = "EnsureShape_1 = EnsureShape[T=float, shape=[5,6]](placeholder_0)"
    check_node(op, "shapeAttr", 1, line)


def test_list_attributes():
    op = operation("PrelinearizeTuple", [wb.tensor(10.0), wb.tensor(20.0)], outputs=0)
    op.set_attr("dtypes", [wb.float32, wb.float32])
    op.set_attr("shapes", [Shape([1, 2]), Shape(None)])
    op.set_attr("layouts", [3, 4])
    settings = "dtypes={float, float}, layouts=[3, 4], shapes=[[1,2], <unknown>]"
    line = f"PrelinearizeTuple_2 = PrelinearizeTuple[{settings}](placeholder_0, placeholder_1)"
    check_node(op, "arrayAttr1", 2, line)


def test_tensor_attribute():
    op = operation("Const", outputs=0, dtype=wb.float32, value=wb.tensor(5.5))
    line = "Const_0 = Const[dtype=float, value=Tensor<type: float shape: [] values: 5.5>]()"
    check_node(op, "constTensorAttr", 0, line)


def test_function_attributes():
    functions = {"cond": FunctionRef("cond"), "body": FunctionRef("body")}
    op = operation("StatelessWhile", [wb.tensor(10.0)], T=[wb.float32], **functions)
    settings = "T={float}, body=body, cond=cond, output_shapes=[], parallel_iterations=10"
    line = f"StatelessWhile_1 = StatelessWhile[{settings}](placeholder_0)"
    check_node(op, "statelessWhile", 1, line)
