import workbench as wb
import workbench.nn.functional as F


def textbook(scores, targets, guard=lambda p: p):
    p = scores.sigmoid()
    return -(targets * guard(p).log() + (1 - targets) * guard(1 - p).log()).mean()


def by_sign(s, t):
    return (wb.where(s > 0, s + (-s).exp().log1p(), s.exp().log1p()) - t * s).mean()


def squared(predictions, targets):
    return F.mse_loss(predictions, targets[:, None])


def stepper(loss_of=squared, clear="before"):
    def step(model, optimizer, x, targets):
        loss = loss_of(model(x), targets)
        if clear == "before":
            model.zero_grad()
        loss.backward()
        if clear == "between":
            model.zero_grad()
        optimizer.step()
        if clear == "after":
            model.zero_grad()
        return loss.item()

    return step


def finder(is_idle=lambda g: g is None or g.abs().max() == 0, frozen=False, keep=True):
    def find(model, loss):
        named = [pair for pair in model.named_parameters() if pair[1].requires_grad]
        found = wb.autograd.grad(loss, [p for _, p in named], retain_graph=keep, allow_unused=True)
        names = [name for (name, _), g in zip(named, found, strict=True) if is_idle(g)]
        names += [name for name, p in model.named_parameters() if frozen and not p.requires_grad]
        return sorted(names)

    return find


def by_backward(model, loss, restore=True):
    saved = {p: p.grad for p in model.parameters()}
    model.zero_grad()
    loss.backward(retain_graph=True)
    named = sorted(model.named_parameters())
    names = [n for n, p in named if p.requires_grad and (p.grad is None or (p.grad == 0).all())]
    for parameter, gradient in saved.items():
        parameter.grad = gradient if restore else None
    return names


RIGHT = {
    "standardise": [
        lambda x: (x - x.mean(0)) / (x.std(0) + 1e-5),
        lambda x: (x - x.mean(0)) / (x.var(0) + 1e-8).sqrt(),
        lambda x: ((x - x.mean(0)) / x.std(0)).nan_to_num(),
    ],
    "binary_loss": [
        lambda s, t: (F.softplus(s) - t * s).mean(),
        lambda s, t: F.cross_entropy(wb.stack([wb.zeros_like(s), s], 1), t.long()),
    ],
    "training_step": [stepper(), stepper(lambda p, t: (p[:, 0] - t).pow(2).mean(), "after")],
    "idle_parameters": [finder(), by_backward],
}
WRONG = {
    "standardise": [
        (lambda x: (x - x.mean(0)) / x.std(0), "NaN"),
        (lambda x: (x - x.mean()) / x.std(), "values"),
        (lambda x: (x - x.mean(0)) / x.std(0).clamp(min=1), "values"),
        (lambda x: ((x - x.mean(0)) / x.std(0))[:, x.std(0) > 0], "shape"),
        (lambda x: (x - x.mean(0)) / x.std(0) + 1e-8, "values"),
    ],
    "binary_loss": [
        (textbook, "values"),
        (lambda s, t: textbook(s, t, lambda p: p + 1e-8), "values"),
        (lambda s, t: ((1 + s.exp()).log() - t * s).mean(), "values"),
        (by_sign, "gradient of `scores`"),
        (lambda s, t: F.binary_cross_entropy_with_logits(s, t), "without"),
    ],
    "training_step": [
        (stepper(clear=None), "after the second step"),
        (stepper(clear="between"), "after the first step"),
        (stepper(lambda p, t: ((p - t) ** 2).mean()), "broadcasts"),
        (stepper(lambda p, t: (p[:, 0] - t).mean() ** 2), "the first loss"),
    ],
    "idle_parameters": [
        (finder(is_idle=lambda g: g is None), "list of names"),
        (finder(is_idle=lambda g: g is None or (g == 0).any()), "list of names"),
        (finder(frozen=True), "one.bias"),
        (finder(keep=False), "freed the graph"),
        (lambda model, loss: by_backward(model, loss, restore=False), "`.grad`"),
    ],
}
