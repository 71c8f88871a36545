import workbench as wb
from support.markup import visible_text
from workbench.ir.graph import Block, Graph
from workbench.ir.picture import diagram


def test_branches_and_loops_become_frames_and_constants_are_written_in_place():
    graph = Graph(name="f")
    x, n = graph.add_input("Tensor", "x"), graph.add_input("int", "n")
    (test,) = graph.add("aten::gt", [n, graph.constant(0)], ["bool"]).outputs
    then, otherwise, body = Block(), Block(outputs=[x]), Block()
    then.outputs = then.add("aten::relu", [x], ["Tensor"], scope="act").outputs
    (y,) = graph.add("prim::If", [test], ["Tensor"], blocks=[then, otherwise]).outputs
    body.add_input("int", "i")
    total = body.add_input("Tensor", "total")
    added = body.add("aten::add", [total, x, body.constant(2)], ["Tensor"], keywords=("alpha",))
    body.outputs = [body.constant(True), *added.outputs]
    loop = graph.add("prim::Loop", [n, graph.constant(True), y], ["Tensor"], blocks=[body])
    graph.outputs = loop.outputs

    boxes = diagram(graph).boxes
    found = {box.label: (box.group, [boxes[at].label for at in box.inputs]) for box in boxes}
    assert found["relu"] == (("then", "act"), ["x"])
    assert found["if %1"] == ((), ["gt", "result", "result"])
    assert found["i"] == (("loop",), ["n"])
    assert found["total"] == (("loop",), ["if %1"])
    assert found["return"] == ((), ["after loop"])
    assert "(total, x, alpha=2)" in visible_text(graph)


def test_nodes_can_be_marked_and_a_tensor_constant_shows_its_spec():
    graph = Graph()
    node = graph.add("neg", [graph.constant(wb.ones(2, 3))], [None])
    shown = diagram(graph, notes={node: "fused"}, states={node: "active"})
    assert {"float32[2, 3]", "▶ neg", "fused"} <= set(visible_text(shown).splitlines())


def test_attributes_and_methods_go_by_their_names():
    graph = Graph()
    owner = graph.add_input("__torch__.Net", "self")
    graph.add("prim::GetAttr", [owner], ["Tensor"], attributes={"name": "weight"})
    layer = graph.add("prim::GetAttr", [owner], ["__torch__.ReLU"], attributes={"name": "act"})
    graph.add("prim::CallMethod", layer.outputs, ["Tensor"], attributes={"name": "forward"})
    roles = {box.label: box.role for box in diagram(graph).boxes[1:-1]}
    assert roles == {".weight": "parameter", ".act": "constant", ".forward": "op"}


def test_an_empty_graph_and_empty_blocks_show():
    assert "return" in visible_text(Graph())
    graph = Graph()
    graph.add("prim::If", [graph.constant(True)], [], blocks=[Block(), Block()])
    assert "if True" in visible_text(graph)
