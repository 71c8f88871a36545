"""The uses of `torch.fx` that its tutorials teach, and torchvision's feature extractor."""

# ruff: noqa: E402

import copy
import math
import operator
import pickle

import torch
import torch.nn.functional as F
from showing import show
from torch import fx, nn

torch.manual_seed(0)


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.rand(3, 4))
        self.linear = nn.Linear(4, 5)
        self.tail = nn.Sequential(nn.ReLU(), nn.Linear(5, 5))

    def forward(self, x):
        return self.tail(self.linear(x + self.offset).clamp(min=0.0, max=1.0))


def refusal(function, *args):
    try:
        function(*args)
    except Exception as error:
        return type(error).__name__


# %% Reading a graph
model, x = Small(), torch.randn(3, 4)
traced = fx.symbolic_trace(model)
print(traced.graph, traced.code, repr(traced), list(traced.state_dict()), sep="\n")
print([(node.op, node.name, list(node.users), node.all_input_nodes) for node in traced.graph.nodes])
for each in (traced, copy.deepcopy(traced), pickle.loads(pickle.dumps(traced))):
    show("copy", each(x), each.offset is model.offset)
traced(x).sum().backward()
show("shared", model.offset.grad, type(model.offset).__name__)


# %% What can be traced
class Busy(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.scale = nn.Linear(4, 4), torch.full((4,), 0.5)
        self.register_buffer("shift", torch.arange(4.0))

    def forward(self, input: torch.Tensor, power=2, *, floor=-math.inf):
        rows, columns = input.shape
        h = input @ self.linear.weight.T * self.scale + torch.ones(4) - self.shift
        h += 1
        h = F.gelu(h[:, 1:, None, ...]).view(rows, -1) / math.sqrt(columns)
        h = torch.cat([2**-h, abs(h) ** power], dim=1).to(torch.float64).clamp(min=floor)
        return {"top": torch.topk(h, 2).values, "rest": (h.sum() > 1, [h + torch.zeros((rows, 1))])}


traced, x = fx.symbolic_trace(Busy()), torch.randn(3, 4)
print([node.name for node in traced.graph.nodes])
result = traced(x, 3, floor=0.5)
show("busy", result["top"], result["rest"][0], result["rest"][1][0])


# %% Control flow
def branching(x, flag=True):
    return x.relu() if flag else x.neg()


def looping(x):
    return sum(row for row in x)


print(refusal(fx.symbolic_trace, branching), refusal(fx.symbolic_trace, looping))
fixed = fx.symbolic_trace(branching, concrete_args={"flag": False})
print(fixed(torch.ones(2), False), refusal(fixed, torch.ones(2), True))


# %% Leaves
@fx.wrap
def positive_part(x):
    return x if x.sum() > 0 else -x


fx.wrap("len")


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.small = Small()

    def forward(self, x):
        return positive_part(self.small(x)) / len(x)


class Shallow(fx.Tracer):
    def is_leaf_module(self, m, name):
        return isinstance(m, Small) or super().is_leaf_module(m, name)


model = Outer()
graph = Shallow().trace(model)
print(list(graph.nodes))
show("leaves", fx.GraphModule(model, graph)(torch.randn(3, 4)))


# %% Editing
def adding(x, y):
    unused = x.exp()  # noqa: F841
    return torch.add(x, y) + y.sin()


traced = fx.symbolic_trace(adding)
for node in traced.graph.nodes:
    if node.target in (torch.add, operator.add):
        node.target = torch.mul
    if node.op == "call_method" and node.target == "sin":
        with traced.graph.inserting_after(node):
            node.replace_all_uses_with(traced.graph.call_function(torch.tanh, node.args))
        traced.graph.erase_node(node)
print(
    traced.graph.eliminate_dead_code(),
    refusal(traced.graph.erase_node, next(iter(traced.graph.nodes))),
)
traced.graph.lint()
traced.recompile()
print(traced.code, traced(torch.ones(2), torch.arange(2.0)))

# %% By hand, and with proxies
graph = fx.Graph()
tracer = fx.proxy.GraphAppendingTracer(graph)
a, b = fx.Proxy(graph.placeholder("a"), tracer), fx.Proxy(graph.get_attr("inner.w"), tracer)
graph.output(graph.call_module("act", (torch.tanh(a * b - 1).node,)))
made = fx.GraphModule({"inner.w": torch.arange(3.0), "act": nn.Softmax(0)}, graph)
print(made.code, made(torch.ones(3)))


# %% Search and replace
def twice(x, w):
    return x + torch.cat([x, w]).sum() + torch.cat([w, x * 2]).sum()


def pattern(a, b):
    return torch.cat([a, b]).sum()


def replacement(a, b):
    return torch.stack([a, b]).mean()


traced = fx.symbolic_trace(twice)
print(
    len(fx.replace_pattern(traced, pattern, replacement)), traced(torch.ones(2), torch.arange(2.0))
)

# %% Interpreters
from torch.fx.passes.shape_prop import ShapeProp


class Logging(fx.Interpreter):
    def run_node(self, n):
        result = super().run_node(n)
        show(n.name, result)
        return result


class WithTanh(fx.Transformer):
    def call_module(self, target, args, kwargs):
        if isinstance(self.submodules[target], nn.ReLU):
            return torch.tanh(args[0]) * 2
        return super().call_module(target, args, kwargs)


traced, x = fx.symbolic_trace(Small()), torch.randn(3, 4)
Logging(traced).run(x)
ShapeProp(traced).propagate(x)
print([node.meta["tensor_meta"].shape for node in traced.graph.nodes])
show("transformed", WithTanh(traced).transform()(x))

# %% Folding a batch norm into its convolution
model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU()).eval()
traced = fx.symbolic_trace(model)
modules = dict(traced.named_modules())
for node in traced.graph.nodes:
    if node.op == "call_module" and type(modules[node.target]) is nn.BatchNorm2d:
        before = node.args[0]
        fused = nn.utils.fuse_conv_bn_eval(modules[before.target], modules[node.target])
        setattr(traced, before.target, fused)
        node.replace_all_uses_with(before)
        traced.graph.erase_node(node)
traced.delete_all_unused_submodules()
traced.recompile()
print(repr(traced), traced.code)
show("folded", traced(torch.randn(1, 1, 4, 4)))

# %% torchvision's feature extractor
from torchvision import models
from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

transformer = models.VisionTransformer(32, 16, 2, 2, 8, 16)
for model, wanted in [
    (models.resnet18(), {"layer1": "low", "layer2.1.add": "high"}),
    (models.efficientnet_b0(), ["features.2"]),
    (transformer, ["encoder.layers.encoder_layer_1.add", "getitem_5"]),
]:
    print(get_graph_node_names(model))
    extractor = create_feature_extractor(model, wanted)
    for each in (extractor, copy.deepcopy(extractor).eval()):
        features = each(torch.randn(2, 3, 32, 32))
        show(type(each).__name__, list(features), *features.values(), len(each.state_dict()))


def weighted(parts):
    return parts["scale"] * sum(parts["terms"])


traced = fx.symbolic_trace(weighted, concrete_args={"parts": {"scale": 3, "terms": [fx.PH] * 2}})
show("PH", traced({"scale": 3, "terms": [torch.ones(2), torch.arange(2.0)]}))
