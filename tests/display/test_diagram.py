import random
import re
from itertools import combinations
from xml.etree import ElementTree

import pytest

from support.markup import HOSTILE, drawings, visible_text
from workbench.display import diagram as diagram_module
from workbench.display.diagram import Box, Diagram, Group, scopes
from workbench.display.folding import MOST_CHILDREN
from workbench.display.layering import Item, Link, place


def chain(count, group=lambda at: ()):
    return [Box(f"op{at}", inputs=(at - 1,) * (at > 0), group=group(at)) for at in range(count)]


def tangle(seed, count):
    choose = random.Random(seed)
    names = ["", "", "a", "a.b", "a.b.c", "a.d", "e"]
    boxes, name = [], ""
    for at in range(count):
        name = choose.choice(names) if choose.random() < 0.4 else name
        inputs = tuple(choose.randrange(at) for _ in range(choose.choice([0, 1, 1, 2, 3])) if at)
        boxes.append(Box(f"op{at}", "x" * choose.randrange(30), "", inputs, scopes(name)))
    return boxes


def rectangles(drawing):
    root = ElementTree.fromstring(drawing)
    sizes = {each.get("id"): each.find(".//{*}rect") for each in root.findall("{*}defs/{*}g")}
    for use in root.findall(".//{*}use"):
        size = sizes[use.get("href")[1:]]
        x, y = float(use.get("x")), float(use.get("y"))
        yield x, y, x + float(size.get("width")), y + float(size.get("height"))


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_shows_every_box_inside_its_picture_and_clear_of_the_others(seed):
    boxes = tangle(seed, 1 + seed * seed // 8)
    diagram = Diagram(boxes)
    assert {box.label for box in boxes} <= set(visible_text(diagram).splitlines())
    assert len(re.findall(r"%\d+ = ", diagram.text())) == len(boxes)
    html = diagram._repr_html_()
    assert html == Diagram(boxes)._repr_html_()
    for drawing in drawings(html):
        width, height = (float(ElementTree.fromstring(drawing).get(k)) for k in ("width", "height"))
        found = list(rectangles(drawing))
        assert all(a >= 0 and b >= 0 and c <= width and d <= height for a, b, c, d in found)
        for p, q in combinations(found, 2):
            assert p[2] <= q[0] or q[2] <= p[0] or p[3] <= q[1] or q[3] <= p[1]


def test_each_wire_of_an_open_graph_ends_in_one_arrowhead():
    boxes = tangle(1, 18)
    (drawing,) = drawings(Diagram(boxes)._repr_html_())
    assert drawing.count("h6l-3 6z") == sum(len(set(box.inputs)) for box in boxes)


def test_the_main_path_is_straight_beside_skip_connections():
    items = [Item(80, 30) for _ in range(9)]
    links = [Link(a, 0, b, 0) for a, b in zip(items, items[1:] + items[:0], strict=False)]
    links += [Link(items[at], 0, items[at + 2], 0) for at in range(0, 7, 2)]
    place(items, links, [], [])
    assert len({item.x for item in items}) == 1
    assert all(link.source.y < link.target.y for link in links)


def test_a_thousand_boxes_are_all_drawn_in_pictures_that_can_be_read():
    diagram = Diagram(chain(1000))
    assert {f"op{at}" for at in range(1000)} <= set(visible_text(diagram).splitlines())
    assert max(each.count("<use") for each in drawings(diagram._repr_html_())) <= MOST_CHILDREN + 1
    assert len(repr(diagram).splitlines()) <= 61


def test_what_exceeds_the_budget_is_drawn_on_request(monkeypatch):
    monkeypatch.setattr(diagram_module, "MOST_BYTES", 30_000)
    diagram = Diagram(chain(10_000))
    assert len(diagram._repr_html_()) < 60_000
    name = re.findall(r"\.only\('(.*)'\)", visible_text(diagram))[-1]
    assert name in visible_text(diagram.only(name))
    assert "op9999" in visible_text(diagram.only("steps 9981-10000"))
    with pytest.raises(ValueError, match="no part 'decoder'"):
        diagram.only("decoder")


def test_deep_nesting_and_many_inputs_need_no_recursion_and_no_width():
    deep = Diagram(chain(3, lambda at: tuple(map(str, range(3000)))))
    assert "op2" in visible_text(deep)
    wide = Diagram([*[Box("weight", "x" * 20)] * 300, Box("stack", inputs=tuple(range(300)))])
    widths = re.findall(r'<img width="(\d+)"', wide._repr_html_())
    assert max(map(int, widths)) < 1100


def test_groups_fold_when_there_is_no_room_and_open_around_the_active_box():
    boxes = chain(60, lambda at: scopes(f"block{at // 10}"))
    diagram = Diagram(boxes, groups={("block2",): Group("Attention", "a remark")})
    overview = drawings(diagram._repr_html_())[0]
    assert "+ block2 · Attention" in overview and "a remark" in overview
    assert "op25" not in overview
    assert "▶ op25" in drawings(diagram.marked({25: "active"})._repr_html_())[0]
    assert "✕ + block2" in drawings(diagram.marked({25: "alarm"})._repr_html_())[0]


def test_reserved_notes_keep_the_layout_still():
    diagram = Diagram(tangle(3, 12), note_width=16)
    stepped = diagram.marked({2: "waiting"}, {4: "grad norm 0.123"})

    def places(each):
        return re.findall(r"<use href='#b\d+' (.*?)/>", drawings(each._repr_html_())[0])

    assert places(diagram) == places(stepped)
    assert "grad norm 0.123" in visible_text(stepped)


def test_text_lists_the_steps_by_group():
    boxes = [
        Box("x", "float32[2]", role="input"),
        Box("fc.weight", group=("fc",), role="parameter"),
        Box("linear", inputs=(0, 1), group=("fc",)),
        Box("relu", note="grad 1", inputs=(2,)),
    ]
    assert repr(Diagram(boxes, "net", {("fc",): Group("Linear")})).splitlines() == [
        "net: 2 ops · 1 parameter",
        "  %1 = x  float32[2]",
        "  fc: Linear",
        "    %2 = fc.weight",
        "    %3 = linear(%1, %2)",
        "  %4 = relu(%3)  grad 1",
    ]


@pytest.mark.parametrize("count", [2, 60])
def test_labels_stay_text(count):
    boxes = [Box(HOSTILE, HOSTILE, HOSTILE, (0,) * (at > 0), (HOSTILE,)) for at in range(count)]
    diagram = Diagram(boxes, HOSTILE, {(HOSTILE,): Group(HOSTILE, HOSTILE)})
    assert "<script>" in visible_text(diagram)
    assert "mathjax_ignore" in diagram._repr_html_()


def test_an_empty_graph_shows_and_a_cycle_is_refused():
    assert "no steps" in visible_text(Diagram([]))
    with pytest.raises(ValueError, match="only earlier boxes"):
        Diagram([Box("loop", inputs=(0,))])
