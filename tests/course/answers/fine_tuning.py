import copy

import workbench as wb
from workbench import nn


def reheader(duplicate=copy.deepcopy, freeze="body", features=None, always=True):
    def rehead(model, classes):
        model = duplicate(model)
        if always or classes != model.head.out_features:
            model.head = nn.Linear(features or model.head.weight.size(1), classes)
        for name, parameter in model.named_parameters():
            parameter.requires_grad = not name.startswith(freeze)
        return model

    return rehead


def rebuilt(model, classes):
    result = nn.Module()
    result.body = copy.deepcopy(model.body).requires_grad_(False)
    result.head = nn.Linear(model.head.in_features, classes)
    return result


def fresh(linear, weight, bias=True):
    result = nn.Linear(linear.in_features, linear.out_features)
    result.weight = nn.Parameter(weight.detach())
    if bias:
        result.bias = nn.Parameter(linear.bias.detach().clone())
    return result


def through_data(linear, A, B):
    linear.weight.data.addmm_(B, A)
    return linear


def vector(model):
    return wb.cat([parameter.flatten() for parameter in model.parameters()])


def by_name(model, original, ending=""):
    old = original.state_dict()
    named = [(name, p) for name, p in model.named_parameters() if name.endswith(ending)]
    return sum(((p - old[name]) ** 2).sum() for name, p in named)


def factors(change, rank, power=0.5):
    U, S, Vh = wb.linalg.svd(change, full_matrices=False)
    sizes = (S[:rank] ** power).diag()
    return sizes @ Vh[:rank], U[:, :rank] @ sizes


def by_projection(change, rank, kept=lambda rank: slice(-rank, None)):
    basis = wb.linalg.eigh(change @ change.T).eigenvectors[:, kept(rank)]
    return basis.T @ change, basis


RIGHT = {
    "with_new_head": [reheader(), rebuilt],
    "merged": [
        lambda linear, A, B: fresh(linear, linear.weight + B @ A),
        lambda linear, A, B: through_data(copy.deepcopy(linear), A, B),
    ],
    "drift": [by_name, lambda new, old: (vector(new) - vector(old).detach()).norm() ** 2],
    "low_rank": [factors, by_projection],
}
WRONG = {
    "with_new_head": [
        (reheader(duplicate=lambda model: model), "changed the original"),
        (reheader(duplicate=copy.copy), "changed the original"),
        (reheader(freeze=""), "head is frozen"),
        (reheader(freeze="body.0"), "not frozen"),
        (reheader(features=64), "shape"),
        (reheader(always=False), "old head"),
    ],
    "merged": [
        (through_data, "changed the original"),
        (lambda linear, A, B: fresh(linear, linear.weight + B @ A, bias=False), "the bias"),
        (lambda linear, A, B: fresh(linear, B @ A), "the weight"),
        (lambda linear, A, B: linear.weight + B @ A, "plain `nn.Linear`"),
    ],
    "drift": [
        (lambda new, old: (vector(new) - vector(old)).square().sum(), "reaches `original`"),
        (lambda new, old: (vector(new) - vector(old).detach()).square().mean(), "the penalty"),
        (lambda new, old: by_name(new, old, "weight"), "the penalty"),
        (lambda new, old: by_name(new, old).item(), "gradient can reach"),
    ],
    "low_rank": [
        (lambda change, rank: factors(change, rank, power=0), "values"),
        (lambda change, rank: factors(change, rank, power=1), "values"),
        (lambda change, rank: factors(change, rank)[::-1], "shapes"),
        (lambda change, rank: by_projection(change, rank, slice), "values"),
    ],
}
