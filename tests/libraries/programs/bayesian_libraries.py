"""Libraries that build on `torch.distributions`: Pyro and GPyTorch."""

import gpytorch
import pyro
import pyro.distributions as dist
import torch
from pyro import infer
from showing import show

pyro.set_rng_seed(0)
x = torch.randn(20)
y = 2 * x + 1 + torch.randn(20) / 10


def line(x, y=None):
    with pyro.plate("terms", 2):
        slope, offset = pyro.sample("weights", dist.Normal(0.0, 3.0))
        noise = pyro.sample("noise", dist.Uniform(0.0, 1.0)) + pyro.sample(
            "more", dist.LogNormal(-2.0, 1.0)
        )
    with pyro.plate("data", len(x)):
        return pyro.sample("y", dist.Normal(slope * x + offset, noise.sum()), obs=y)


@infer.config_enumerate
def mixture(x, y=None):
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(2)))
    spread = pyro.param("spread", torch.tensor(1.0), constraint=dist.constraints.positive)
    centres = pyro.sample("centres", dist.Normal(0.0, 3.0).expand([2]).to_event(1))
    with pyro.plate("data", len(x)):
        which = pyro.sample("which", dist.Categorical(shares))
        pyro.sample("y", dist.Normal(centres[which], spread), obs=y)


guides = infer.autoguide
for model, guide, loss in (
    (line, guides.AutoNormal(line), infer.Trace_ELBO()),
    (line, guides.AutoMultivariateNormal(line), infer.Trace_ELBO()),
    (
        mixture,
        guides.AutoDelta(pyro.poutine.block(mixture, hide=["which"])),
        infer.TraceEnum_ELBO(),
    ),
):
    pyro.clear_param_store()
    fitting = infer.SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), loss)
    show("svi", [fitting.step(x, y) for _ in range(3)], *guide.median().values())
chain = infer.MCMC(infer.NUTS(line, max_tree_depth=3), 3, 3, disable_progbar=True)
chain.run(x, y)
show("nuts", chain.get_samples()["weights"], infer.Predictive(line, chain.get_samples())(x)["y"])


class Process(gpytorch.models.ExactGP):
    def __init__(self, targets):
        super().__init__(x, targets, gpytorch.likelihoods.MultitaskGaussianLikelihood(2))
        self.mean = gpytorch.means.MultitaskMean(gpytorch.means.ConstantMean(), 2)
        kernel = gpytorch.kernels.RBFKernel(lengthscale_prior=gpytorch.priors.GammaPrior(3.0, 3.0))
        self.covariance = gpytorch.kernels.MultitaskKernel(kernel, 2)

    def forward(self, x):
        return gpytorch.distributions.MultitaskMultivariateNormal(self.mean(x), self.covariance(x))


torch.manual_seed(0)
process = Process(targets := torch.stack([y, x.sin()], 1))
evidence = gpytorch.mlls.ExactMarginalLogLikelihood(process.likelihood, process)
(loss := -evidence(process(x), targets)).backward()
show("gp", loss, *(each.grad for each in process.parameters()))
show("band", *process.eval()(torch.linspace(-1, 1, 3)).confidence_region())
