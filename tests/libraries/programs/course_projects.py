"""Small whole projects, in the manner of homework and blog posts. Each part stands alone."""

# ruff: noqa: E402, NPY002

import copy
import math
import random
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from showing import show
from torch import nn, optim
from torch.autograd import Variable
from torch.utils.data import DataLoader, Dataset, TensorDataset

torch.manual_seed(0)
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def fit(model, batches, criterion, optimizer=None):
    optimizer = optimizer or optim.Adam(model.parameters(), lr=0.01)
    for x, y in batches:
        loss = criterion(model(x.to(device)), y.to(device))
        model.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():.4f}")


# %% Digits, in the style of 2017
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.drop, self.fc = (
            nn.Conv2d(1, 4, kernel_size=5),
            nn.Dropout2d(),
            nn.Linear(16, 10),
        )

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.drop(self.conv(x)), 2))
        return F.log_softmax(self.fc(F.dropout(x.view(-1, 16), training=self.training)))


net, x, y = Net(), torch.randn(6, 1, 8, 8), torch.LongTensor(6).random_(0, 10)
fit(
    net,
    [(Variable(x), Variable(y))] * 2,
    F.nll_loss,
    optim.SGD(net.parameters(), lr=0.01, momentum=0.5),
)
output = net.eval()(Variable(x, volatile=True))
guess = output.data.max(1, keepdim=True)[1]
print(
    F.nll_loss(output, y, size_average=False).data.item(),
    guess.eq(y.data.view_as(guess)).long().cpu().sum(),
    x.resize_(6, 64).shape,
)

# %% A folder of pictures, and a frozen backbone
from PIL import Image
from torchvision import datasets, models, transforms

for number in range(4):
    Path(f"pets/{number % 2}").mkdir(parents=True, exist_ok=True)
    Image.fromarray(torch.randint(256, (40, 40, 3), dtype=torch.uint8).numpy()).save(
        f"pets/{number % 2}/{number}.png"
    )
steps = [
    transforms.RandomRotation(10),
    transforms.CenterCrop(32),
    transforms.ColorJitter(0.2),
    transforms.ToTensor(),
    transforms.Normalize([0.5] * 3, [0.5] * 3),
]
model = models.resnet18(weights=None).eval()
for param in model.parameters():
    param.requires_grad = False
model.fc = nn.Linear(model.fc.in_features, 2)
fit(
    model,
    DataLoader(datasets.ImageFolder("pets", transforms.Compose(steps)), 2, shuffle=True),
    nn.CrossEntropyLoss(),
)
print(
    nn.Sequential(*list(model.children())[:-2])(torch.zeros(1, 3, 32, 32)).shape,
    list(copy.deepcopy(model.state_dict()))[:6],
)

# %% A table with categories
import pandas as pd

table = pd.DataFrame(
    {"town": pd.Categorical(list("abcab")), "size": [1.0, 2, 3, 4, 5], "price": [3, 5, 6, 9, 9]}
)


class Houses(Dataset):
    def __len__(self):
        return len(table)

    def __getitem__(self, i):
        i = i.tolist() if torch.is_tensor(i) else i
        return torch.tensor(
            [table.town.cat.codes[i], table["size"].iloc[i]], dtype=torch.float32
        ), np.float32(table.price[i])


class Prices(nn.Module):
    def __init__(self):
        super().__init__()
        self.town, self.norm, self.out = nn.Embedding(3, 2), nn.BatchNorm1d(1), nn.Linear(3, 1)

    def forward(self, x):
        return self.out(torch.cat([self.town(x[:, 0].long()), self.norm(x[:, 1:])], 1)).squeeze(1)


fit(
    Prices(),
    DataLoader(Houses(), batch_size=3),
    lambda a, b: torch.sqrt(F.mse_loss(torch.log(torch.clamp(a, 1, float("inf"))) + a, b.log())),
)

# %% Names, letter by letter
cell, out = nn.Linear(5 + 4, 4), nn.Sequential(nn.Linear(4, 3), nn.LogSoftmax(dim=1))
line, hidden = torch.zeros(3, 1, 5), torch.zeros(1, 4)
for place, letter in enumerate([1, 4, 2]):
    line[place][0][letter] = 1
for i in range(line.size()[0]):
    hidden = F.tanh(cell(torch.cat((line[i], hidden), 1)))
nn.NLLLoss()(out(hidden), torch.tensor([2], dtype=torch.long)).backward()
for p in cell.parameters():
    p.data.add_(p.grad.data, alpha=-0.005)
top_n, top_i = out(hidden).data.topk(2, 1, True)
print(
    top_n,
    "xyz"[top_i[0][0]],
    torch.multinomial(out(hidden).data.view(-1).div(0.8).exp(), 1)[0],
    cell.bias,
)

# %% Sentiment, with padding
reviews = [(torch.randint(1, 9, (n,)), n % 2) for n in (3, 5, 2, 4)]


def collate(batch):
    texts, labels = zip(*batch, strict=True)
    return nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_value=0), torch.tensor(
        labels
    ).float()


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding.from_pretrained(torch.randn(9, 4), freeze=False, padding_idx=0)
        self.rnn = nn.LSTM(4, 3, num_layers=2, bidirectional=True, batch_first=True)
        self.convs, self.fc = nn.ModuleList([nn.Conv1d(4, 2, k) for k in (1, 2)]), nn.Linear(10, 1)

    def forward(self, text):
        lengths = text.ne(0).sum(1).cpu().numpy()
        _, (h, _) = self.rnn(
            nn.utils.rnn.pack_padded_sequence(self.embed(text), lengths, True, False)
        )
        maps = [F.relu(conv(self.embed(text).permute(0, 2, 1))) for conv in self.convs]
        pooled = [F.max_pool1d(each, each.shape[2]).squeeze(2) for each in maps]
        return self.fc(torch.cat([h[-2, :, :], h[-1, :, :], *pooled], dim=1))[:, 0]


fit(
    Reader(),
    DataLoader(reviews, 2, collate_fn=collate),
    nn.BCEWithLogitsLoss(pos_weight=torch.tensor(2.0)),
)

# %% Captions by beam search
embed, cell, head = nn.Embedding(7, 4), nn.LSTMCell(4, 4), nn.Linear(4, 7)
words, totals = torch.LongTensor([[1]] * 3), torch.zeros(3, 1)
h, c = torch.randn(1, 4).expand(3, 4), torch.zeros(3, 4)
for step in range(3):
    h, c = cell(embed(words[:, -1]), (h, c))
    scores = totals.expand(3, 7) + F.log_softmax(head(h), dim=1)
    totals, best = (scores[0] if step == 0 else scores.view(-1)).topk(3, 0, True, True)
    beams = torch.div(best, 7, rounding_mode="floor")
    words, totals = torch.cat([words[beams], (best % 7).unsqueeze(1)], dim=1), totals.unsqueeze(1)
    h, c = h[beams], c[beams]
print(words.tolist(), [i for i, word in enumerate(words[:, -1]) if word != 2], totals.detach())

# %% An annotated transformer
positions = torch.zeros(6, 4)
angles = torch.arange(0, 6).unsqueeze(1) * torch.exp(
    torch.arange(0, 4, 2) * -(math.log(10000.0) / 4)
)
positions[:, 0::2], positions[:, 1::2] = torch.sin(angles), torch.cos(angles)
model, embed = nn.Transformer(4, 2, 1, 1, 8), nn.Embedding(5, 4)
for p in model.parameters():
    if p.dim() > 1:
        nn.init.xavier_uniform_(p)
source = torch.from_numpy(np.array([[1, 2], [3, 4], [2, 0]]))
mask = torch.from_numpy(np.triu(np.ones((3, 3)), k=1).astype("uint8")) == 1
x = embed(source) * math.sqrt(4) + positions[:3, None].requires_grad_(False)
guess = (
    (model(x, x, tgt_mask=mask, src_key_padding_mask=(source == 0).T) @ embed.weight.T)
    .log_softmax(-1)
    .view(-1, 5)
)
wanted = guess.data.clone().fill_(0.1 / 3).scatter_(1, source.view(-1).data.unsqueeze(1), 0.9)
wanted.index_fill_(0, torch.nonzero(source.view(-1) == 0).squeeze(), 0.0)
loss = nn.KLDivLoss(reduction="sum")(guess, wanted) / (source != 0).data.sum()
loss.backward()
show("smoothed", loss, embed.weight.grad)

# %% Masked patches
images = torch.randn(2, 3, 8, 8)
patches = nn.Conv2d(3, 6, kernel_size=4, stride=4)(images).flatten(2).transpose(1, 2)
order = torch.argsort(torch.rand(2, 4), dim=1)
kept = torch.gather(patches, dim=1, index=order[:, :2].unsqueeze(-1).repeat(1, 1, 6))
token = nn.Parameter(nn.init.trunc_normal_(torch.zeros(1, 1, 6), std=0.02))
x = torch.cat((token.expand(2, -1, -1), kept), dim=1)
x = (
    x.div(0.9) * (0.9 + torch.rand((2, 1, 1))).floor_()
    + nn.MultiheadAttention(6, 2, batch_first=True)(query=x, key=x, value=x, need_weights=False)[0]
)
wanted = torch.einsum("nchpwq->nhwpqc", images.reshape(shape=(2, 3, 2, 4, 2, 4)))
show("patches", x, wanted.var(dim=-1, keepdim=True), images.unfold(2, 4, 4).unfold(3, 4, 4).shape)

# %% A policy gradient with a baseline
policy, saved, rewards = nn.Linear(2, 3), [], [1.0, 0.0, 2.0]
for t in range(3):
    *_, value = scores = policy(torch.from_numpy(np.array([t, 1.0])).float())
    choice = torch.distributions.Categorical(F.softmax(scores[:2], dim=-1))
    action = choice.sample()
    saved.append((choice.log_prob(action), value))
returns = torch.tensor(np.cumsum(rewards[::-1])[::-1].copy())
returns = (returns - returns.mean()) / (returns.std() + np.finfo(np.float32).eps.item())
losses = [
    -p * (R - v.item()) + F.smooth_l1_loss(v, torch.tensor([R]).float()[0])
    for (p, v), R in zip(saved, returns, strict=True)
]
torch.stack(losses).sum().backward()
show("baseline", action.item(), policy.weight.grad)

# %% A conditional Wasserstein GAN
Tensor = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor
np.random.seed(0)
label, maker, critic = (
    nn.Embedding(3, 3),
    nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4, 0.8), nn.Tanh()),
    nn.Linear(4, 1),
)
fake = maker(
    torch.cat(
        (
            label(Variable(torch.LongTensor(np.random.randint(0, 3, 4)))),
            Variable(Tensor(np.random.normal(0, 1, (4, 2)))),
        ),
        -1,
    )
)
one = torch.FloatTensor([1])
critic(fake.detach()).mean(0).view(1).backward(one * -1)
optim.RMSprop(critic.parameters(), lr=5e-3).step()
for p in critic.parameters():
    p.data.clamp_(-0.1, 0.1)
show(
    "critic",
    critic.weight,
    nn.MSELoss()(critic(fake), Variable(Tensor(4, 1).fill_(1.0), requires_grad=False)),
)

# %% Guided diffusion
steps = torch.linspace(0, 8, 9, dtype=torch.float64)
kept = torch.cos((steps / 8 + 0.008) / 1.008 * torch.pi * 0.5) ** 2
betas = torch.clip(1 - kept[1:] / kept[:-1], 0.0001, 0.9).float()
bars = F.pad(torch.cumprod(1.0 - betas, axis=0)[:-1], (1, 0), value=1.0)
net, x = (
    nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.Mish(), nn.Conv2d(4, 1, 1)),
    torch.randn(2, 1, 4, 4),
)
with torch.no_grad():
    for i in reversed(range(1, 4)):
        t = torch.full((2,), i, device=device, dtype=torch.long)
        bar = bars.gather(-1, t.cpu()).reshape(2, *((1,) * 3))
        x = torch.lerp(
            net(x), net(x * torch.bernoulli(torch.zeros_like(bar) + 0.9)), 3.0
        ) * bar.sqrt() + betas[t][:, None, None, None] * torch.randn_like(x)
show(
    "guided",
    ((x.clamp(-1, 1) + 1) * 127.5).type(torch.uint8),
    torch.quantile(x.flatten(1).abs(), 0.9, dim=-1),
)

# %% Recommending by factors
users, items = nn.Embedding(4, 3, max_norm=1.0), nn.Embedding(5, 3)
items.weight.data.uniform_(0, 0.05)
ratings = torch.sparse_coo_tensor([[0, 1, 3], [1, 4, 2]], [5.0, 3, 4], (4, 5)).coalesce()
optimizer = optim.Adagrad(
    [{"params": users.parameters()}, {"params": items.parameters(), "weight_decay": 0.1}], lr=0.1
)
for _ in range(2):
    u, i = ratings.indices()
    optimizer.zero_grad(set_to_none=False)
    F.mse_loss((users(u) * items(i)).sum(1), ratings.values()).backward()
    optimizer.step()
print(
    torch.argsort(users.weight @ items.weight.T, descending=True)[:, :2],
    ratings.to_dense().count_nonzero(),
)

# %% A detector's loss
raw = torch.randn(2, 3, 3, 7, requires_grad=True)
target = torch.zeros(2, 3, 3, 7)
target[[0, 1], [1, 2], [0, 2], 0] = 1
present, guess = target[..., 0] == 1, raw.clone()
guess[..., 1:3] = torch.sigmoid(guess[..., 1:3])
guess[..., 3:5] = torch.sign(raw[..., 3:5]) * torch.sqrt(torch.abs(raw[..., 3:5] + 1e-6))
loss = F.mse_loss(
    guess[..., 1:5][present], target[..., 1:5][present]
) + F.binary_cross_entropy_with_logits(guess[..., 0:1][~present], target[..., 0:1][~present])
loss += F.cross_entropy(guess[..., 5:][present], target[..., 5][present].long())
loss.backward()
show("detector", loss, raw.grad, sorted(guess[0, 0].tolist(), key=lambda box: box[0])[0])

# %% Federated averaging with private gradients
shared = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
clients = [copy.deepcopy(shared) for _ in range(2)]
for client in clients:
    fit(
        client,
        DataLoader(TensorDataset(torch.randn(4, 2), torch.randint(2, (4,))), 4),
        F.cross_entropy,
    )
merged = copy.deepcopy(clients[0].state_dict())
for key in merged:
    merged[key] += clients[1].state_dict()[key]
    merged[key] = torch.div(merged[key], 2)
shared.load_state_dict(merged)
norm = torch.norm(torch.stack([torch.norm(p.grad.detach(), 2.0) for p in client.parameters()]), 2.0)
show(
    "federated",
    shared[0].weight,
    shared[1].num_batches_tracked,
    min(1, 0.1 / norm),
    torch.normal(mean=0, std=norm.item(), size=(2,)),
)

# %% Uncertainty
mean, rho = (
    nn.Parameter(torch.Tensor(2, 1).uniform_(-0.2, 0.2)),
    nn.Parameter(torch.Tensor(2, 1).uniform_(-5, -4)),
)
x, prior = torch.randn(5, 2), torch.distributions.Normal(0, 1)
weight = mean + torch.log1p(torch.exp(rho)) * prior.sample(rho.size())
(
    torch.distributions.Normal(x @ weight, 0.1).log_prob(x[:, :1]).sum()
    + prior.log_prob(weight).sum()
).backward()
votes = torch.stack([F.dropout(x, 0.5, training=True).softmax(-1) for _ in range(4)])
show(
    "uncertain",
    rho.grad,
    torch.special.entr(votes.mean(0)).sum(-1),
    torch.bucketize(votes[0, :, 0], torch.linspace(0, 1, 4)),
    votes.std(0),
)

# %% Preferences
model = nn.Sequential(
    nn.Embedding(6, 4), nn.LayerNorm(4), nn.GELU(approximate="tanh"), nn.Linear(4, 6)
)
reference, tokens = copy.deepcopy(model).eval(), torch.randint(6, (2, 5))
labels = tokens[:, 1:].clone()
labels[:, :1] = -100


def likelihood(net):
    picked = torch.gather(
        input=F.log_softmax(net(tokens)[:, :-1], dim=-1),
        dim=-1,
        index=labels.clamp_min(0).unsqueeze(-1),
    )
    return (picked.squeeze(-1) * (labels != -100)).sum(-1)


chosen, rejected = likelihood(model) - likelihood(reference).detach()
(
    -F.logsigmoid(0.1 * (chosen - rejected))
    + F.cross_entropy(model(tokens)[:, :-1].flatten(0, 1), labels.flatten(), ignore_index=-100)
).backward()
show(
    "preferred",
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0),
    model[0].weight.grad,
)

# %% A scan with a state
A, x = (
    -torch.exp(torch.log(torch.arange(1, 4, dtype=torch.float32).repeat(2, 1))),
    torch.randn(1, 5, 2),
)
x = nn.Conv1d(2, 2, 3, groups=2, padding=2)(x.mT)[..., :5].mT
decay, state, outputs = (
    torch.exp(torch.einsum("b l d, d n -> b l d n", F.softplus(x), A)),
    torch.zeros(1, 2, 3),
    [],
)
for t in range(5):
    state = torch.addcmul(x[:, t, :, None], decay[:, t], state)
    outputs.append(state.sum(-1))
show("scan", torch.stack(outputs, dim=1) * F.silu(x), torch.logcumsumexp(x, 1), F.glu(x))

# %% Clouds of points
points = torch.rand(2, 6, 3)
distance, farthest, chosen = (
    torch.ones(2, 6) * 1e10,
    torch.randint(0, 6, (2,), dtype=torch.long),
    torch.zeros(2, 3, dtype=torch.long),
)
for i in range(3):
    chosen[:, i] = farthest
    now = torch.sum((points - points[torch.arange(2), farthest, :].view(2, 1, 3)) ** 2, -1)
    closer = now < distance
    distance[closer] = now[closer]
    farthest = torch.max(distance, -1)[1]
turn = torch.bmm(points[:, :3], points[:, :3].transpose(2, 1)) - torch.eye(3)[None, :, :]
show(
    "cloud",
    chosen,
    torch.norm(turn, dim=(1, 2)),
    nn.Conv3d(1, 1, 2)(points.view(1, 1, 2, 6, 3)),
    torch.atan2(points[..., 0], points[..., 1]),
)

# %% Cross-validation with early stopping
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

X, y = torch.FloatTensor(StandardScaler().fit_transform(torch.randn(12, 2))), torch.arange(12) % 2
best = np.inf
for train, test in StratifiedKFold(2).split(X, y):
    model = nn.Sequential(nn.Linear(2, 3), nn.PReLU(), nn.Linear(3, 1), nn.Sigmoid())
    fit(model, [(X[train], y[train].float().reshape(-1, 1))], nn.BCELoss())
    with torch.set_grad_enabled(False):
        loss = F.binary_cross_entropy(model(X[test]).ravel(), y[test].type_as(X))
        best = min(best, loss)
        print(
            roc_auc_score(y[test], model(X[test])),
            f"{best:>7f}",
            np.average([loss, loss]),
            math.exp(loss),
        )

# %% A learned warp, and flow
theta = nn.Parameter(torch.tensor([[[1.0, 0.1, 0], [0, 0.9, 0.1]]]))
image = torch.rand(1, 1, 5, 5)
sobel = torch.Tensor([[1, 0, -1], [2, 0, -2], [1, 0, -1]]).view((1, 1, 3, 3))
warped = F.grid_sample(image, F.affine_grid(theta, image.size()), padding_mode="border")
(
    10 * torch.log10(1 / F.mse_loss(warped, image))
    + F.conv2d(F.pad(warped, (1,) * 4, mode="replicate"), sobel).abs().mean()
).backward()
show(
    "warp",
    theta.grad,
    torch.rot90(image, 1, [2, 3]),
    torch.fft.fftshift(torch.fft.fft2(image)).angle().cos(),
)

# %% Weights in eight bits, by hand
weight = nn.Linear(4, 3).weight.detach()
scale = weight.abs().amax(dim=1, keepdim=True) / torch.iinfo(torch.int8).max
small = torch.round(weight / scale).to(torch.int8)
packed = (small[:, ::2].to(torch.uint8) & 15) | (small[:, 1::2].to(torch.uint8) << 4)
layer = nn.Linear(4, 3)
layer.weight = nn.Parameter(small, requires_grad=False)
print(
    small,
    packed >> 4,
    F.linear(torch.ones(4), layer.weight.to(torch.float32)) * scale.squeeze(),
    weight.half(),
    weight.to(torch.bfloat16).nbytes,
    torch.tensor(1 / 3, dtype=torch.bfloat16),
)

# %% Evolving weights
random.seed(0)
model, x = nn.Linear(2, 1), torch.randn(5, 2)
centre = nn.utils.parameters_to_vector(model.parameters()).detach()
noise, scores = torch.randn(6, len(centre)), torch.empty(6)
for i, each in enumerate(noise):
    nn.utils.vector_to_parameters(centre + 0.1 * each, model.parameters())
    scores[i] = -model(x).square().mean().item()
ranks = scores.argsort().argsort() / 5 - 0.5
show(
    "evolved",
    centre + noise.T.mv(ranks),
    random.choice(noise),
    sorted(scores)[-1],
    torch.where(torch.rand(3) < 0.5, noise[0], noise[1]),
)

# %% Serving a script
model = nn.Sequential(nn.Linear(2, 2), nn.ReLU()).eval()
torch.jit.script(model).save("model.pt")
show("served", torch.jit.load("model.pt", map_location="cpu")(torch.ones(1, 2)))
