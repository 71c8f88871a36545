"""Between nodes and the records of a symbol file, including what older files leave unsaid."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.formats.errors import FormatError
from workbench.formats.mxnet_graphs import VARIABLE, Link, NodeRecord, read_graph, write_graph
from workbench.sym.nodes import RESERVED, Entry, Node, listed, walk
from workbench.sym.registry import OPERATORS

# Besides one for each node. A split asks for thousands of outputs in a few bytes.
MAX_EXTRA_OUTPUTS = 1 << 20


def _is_hidden(key: str) -> bool:
    return len(key) > 4 and key.startswith("__") and key.endswith("__")


def to_json(heads: Sequence[Entry]) -> str:
    nodes = walk(heads)
    positions = {node: position for position, node in enumerate(nodes)}
    records, counts = [], []
    for node in nodes:
        operator = node.operator
        if operator is None:
            records.append(NodeRecord(VARIABLE, node.name, node.notes, [], {}))
            counts.append(1)
            continue
        # MXNet refuses any other key on an operator.
        notes = {key if _is_hidden(key) else f"__{key}__": x for key, x in node.notes.items()}
        links = [
            Link(positions[entry.node], entry.output, int(role in operator.auxiliary))
            for role, entry in zip(node.input_names, node.inputs, strict=True)
        ]
        records.append(NodeRecord(operator.name, node.name, node.texts | notes, links, {}))
        counts.append(max(operator.stored_outputs, len(node.outputs)))
    return write_graph(records, [Link(positions[x.node], x.output) for x in heads], counts)


def from_json(text: str | bytes) -> list[Entry]:
    graph = read_graph(text)
    _check_operators(graph.nodes)
    nodes: dict[int, Node] = {}

    def entry(link: Link, user: object) -> Entry:
        node = nodes[link.node]
        if not 0 <= link.output < len(node.output_names):
            count = len(node.output_names)
            raise FormatError(f"{user} uses output {link.output} of {node}, which has {count}")
        return Entry(node, link.output)

    extra_outputs = 0
    for position in graph.order:
        record = graph.nodes[position]
        node = nodes[position] = _node(record, graph.version)
        extra_outputs += len(node.output_names) - 1
        if extra_outputs > MAX_EXTRA_OUTPUTS:
            raise FormatError(f"the graph's splits have over {MAX_EXTRA_OUTPUTS} outputs in all")
        _connect(node, [entry(link, node) for link in record.inputs])
    return [entry(link, "the list of heads") for link in graph.heads]


def _check_operators(records: Sequence[NodeRecord]) -> None:
    users: dict[str, list[str]] = {}
    for record in records:
        if record.op != VARIABLE and record.op not in OPERATORS:
            users.setdefault(record.op, []).append(record.name)
    if users:
        found = [f"{op} (used by {listed(names, 1)})" for op, names in sorted(users.items())]
        raise FormatError(f"these operators are not supported: {', '.join(found)}")


def _node(record: NodeRecord, version: int) -> Node:
    if record.op == VARIABLE:
        return Node(record.name, notes=record.attributes | record.notes)
    operator = OPERATORS[record.op]
    texts: dict[str, str] = {}
    notes = dict(record.notes)
    for key, value in record.attributes.items():
        # Any other key might change the result, so it must be a setting that is known.
        has_no_settings = not (operator.settings or operator.ignored)
        is_note = has_no_settings or _is_hidden(key) or key.endswith(RESERVED)
        (notes if is_note else texts)[key] = value
    if version < 905 and record.op in ("argmax", "argmin") and texts.get("axis") == "-1":
        del texts["axis"]  # That used to mean all axes.
    try:
        return Node(record.name, operator, texts, notes)
    except RuntimeError as error:
        raise FormatError(str(error)) from None


def _connect(node: Node, inputs: list[Entry]) -> None:
    roles = node.input_names
    if node.operator and node.operator.auxiliary == list(roles[len(inputs) :]):
        inputs += map(node.new_variable, node.operator.auxiliary)  # MXNet 0.8 saved none of them.
    if len(inputs) != len(roles):
        raise FormatError(f"{node} has {len(inputs)} inputs, but takes these: {listed(roles)}")
    node.inputs = inputs
    for role, entry in zip(roles, inputs, strict=True):
        for key in RESERVED if entry.node.operator is None else ():
            if f"{role}_{key}" in node.notes:  # Such as `weight_lr_mult`.
                entry.node.set_note(key, node.notes.pop(f"{role}_{key}"))
