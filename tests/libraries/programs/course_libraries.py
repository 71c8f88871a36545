"""Further libraries that courses teach with. Each part is a program of its own."""

# ruff: noqa: E402

import numpy as np
import torch
import torch.nn.functional as F
from showing import show
from torch import nn

torch.manual_seed(0)

# %% PyTorch Geometric
from torch_geometric import nn as layers, utils
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.loader import DataLoader

club = KarateClub()[0]
print(club, club.is_undirected(), utils.to_dense_adj(club.edge_index).sum())
for kind in (layers.GCNConv, layers.GATConv, layers.SAGEConv, layers.GraphConv):
    layer = kind(34, 4)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        loss = F.cross_entropy(
            layer(club.x, club.edge_index)[club.train_mask], club.y[club.train_mask]
        )
        loss.backward()
        optimizer.step()
    show(layer, loss)
graphs = [Data(x=torch.randn(n, 3), edge_index=torch.randint(n, (2, 5))) for n in (3, 4, 5)]
for batch in DataLoader(graphs, batch_size=2, shuffle=True):
    h = layers.GINConv(nn.Linear(3, 2))(batch.x, batch.edge_index)
    show(batch, layers.global_mean_pool(h, batch.batch), layers.global_max_pool(h, batch.batch))

# %% Captum
from captum import attr

net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3)).eval()
image = torch.randn(2, 1, 6, 6, requires_grad=True)
for method in (attr.IntegratedGradients, attr.Saliency, attr.DeepLift, attr.GuidedBackprop):
    show(method.__name__, method(net).attribute(image, target=1))
show("occlusion", attr.Occlusion(net).attribute(image, (1, 3, 3), strides=(1, 3, 3), target=0))
show("cam", attr.LayerGradCam(net, net[0]).attribute(image, target=2))

# %% Diffusers
from diffusers import DDIMScheduler, DDPMPipeline, DDPMScheduler, UNet2DModel

blocks = {
    "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
    "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
}
unet = UNet2DModel(
    8, 1, 1, layers_per_block=1, block_out_channels=(8, 8), norm_num_groups=4, **blocks
)
schedule, clean = DDPMScheduler(num_train_timesteps=20), torch.rand(2, 1, 8, 8)
noise, when = torch.randn_like(clean), torch.randint(20, (2,))
loss = F.mse_loss(unet(schedule.add_noise(clean, noise, when), when).sample, noise)
loss.backward()
show("denoising", loss, unet.conv_in.weight.grad)
for each in (schedule, DDIMScheduler(20)):
    images = DDPMPipeline(unet, each)(num_inference_steps=3, output_type="np").images
    show("sampled", torch.from_numpy(images))

# %% Stable Baselines
from stable_baselines3 import DQN, PPO, SAC

for agent in (
    PPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=8, n_epochs=2, seed=0),
    DQN("MlpPolicy", "CartPole-v1", learning_starts=8, buffer_size=64, seed=0),
    SAC("MlpPolicy", "Pendulum-v1", learning_starts=12, buffer_size=64, batch_size=4, seed=0),
):
    agent.learn(16).save("agent")
    show(type(agent).__name__, next(type(agent).load("agent").policy.parameters()))

# %% skorch
from skorch import NeuralNetClassifier

X = torch.randn(40, 3).numpy()
net = NeuralNetClassifier(nn.Sequential(nn.Linear(3, 2), nn.Softmax(-1)), max_epochs=2, verbose=0)
print(net.fit(X, (X[:, 0] > 0).astype(np.int64)).history[:, "train_loss"], net.predict(X[:5]))

# %% Pictures and summaries
from torchsummary import summary
from torchviz import make_dot

net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU())
summary(net, (1, 6, 6), device="cpu")
picture = make_dot(net(torch.ones(1, 1, 6, 6)).mean(), params=dict(net.named_parameters()))
print([line.partition("[")[2] for line in picture.body if "label" in line])
