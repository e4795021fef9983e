import torch
from torch.nn import Conv2d, ReLU, Sequential

torch.set_num_threads(2)
net = Sequential(
    Conv2d(3, 64, 7, 2, 3),
    ReLU(),
    Conv2d(64, 128, 3, 1, 1),
    ReLU(),
    Conv2d(128, 128, 1),
    Conv2d(128, 128, 3, 2, 1),
    Conv2d(128, 128, 3, 1, 1, groups=128),
)
images = torch.randn(8, 3, 112, 112)
for _ in range(40):
    net(images).sum().backward()
