"""Run one scenario eagerly and compiled, and compare all that it yields."""

import workbench as wb


def snapshot(value):
    if isinstance(value, wb.Tensor):
        return value.detach().clone()
    if isinstance(value, wb.nn.Module):
        return snapshot([*value.state_dict().values(), *(p.grad for p in value.parameters())])
    return [snapshot(each) for each in value] if isinstance(value, list | tuple) else value


def compare(scenario, compiles=None):
    """`scenario(compile)` is a generator. Returns the reasons why its functions were traced."""
    made = []

    def compile(function):
        made.append(wb.compile(function))
        return made[-1]

    runs = []
    for how in (lambda function: function, compile):
        wb.manual_seed(1)
        runs.append([snapshot(value) for value in scenario(how)])
    assert runs[0]
    wb.testing.assert_close(runs[1], runs[0], rtol=1e-4, atol=1e-5, equal_nan=True)
    reasons = [reason for each in made for reason in each.explain().reasons]
    if compiles is not None:  # And so no call ran its Python only for want of a proof.
        assert [reason.split()[0] for reason in reasons] == ["Compiled"] * compiles, reasons
    return reasons
