"""Whole networks, tiny, each with a maker of its input."""

import torch

import complextorch_fast as ctf
from complextorch_fast import nn


class Signals(torch.nn.Module):
    """(N, 2, L) to real logits, through a residual block in channels-last."""

    @staticmethod
    def shape(batch, length):
        return batch, 2, length

    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Sequential(nn.Conv1d(2, 8, 3, padding=1), nn.BatchNorm1d(8), nn.CReLU())
        self.conv, self.norm = nn.Conv1d(8, 8, 3, padding=1), nn.BatchNormCReLU1d(8)
        self.tail = torch.nn.Sequential(
            nn.Dropout(0.2),
            nn.AdaptiveModReLU(8),
            nn.AvgPool1d(2),
            nn.AdaptiveAvgPool1d(1),
            torch.nn.Flatten(),
            nn.Linear(8, 3),
            nn.Mod(),
        )

    def forward(self, z):
        z = self.stem(ctf.channels_last(z))
        return self.tail(self.norm(self.conv(z), z))


class UNet(torch.nn.Module):
    """(N, 2, 8, even) to the same shape."""

    @staticmethod
    def shape(batch, length):
        return batch, 2, 8, length

    def __init__(self):
        super().__init__()
        self.enter = torch.nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.CPReLU())
        self.bottom = torch.nn.Sequential(
            nn.MagMaxPool2d(2),
            nn.Conv2d(4, 8, 3, padding=1),
            nn.BatchNorm2d(8),
            nn.CReLU(inplace=True),
            nn.EfficientChannelAttention2d(8),
            nn.ConvTranspose2d(8, 4, 2, 2),
            nn.modReLU(),
        )
        self.leave = nn.Conv2d(8, 2, 1)

    def forward(self, z):
        skip = self.enter(z)
        return z + self.leave(torch.cat([skip, self.bottom(skip)], 1))


class Tokens(torch.nn.Module):
    """(N, L, 8) to the same shape."""

    @staticmethod
    def shape(batch, length):
        return batch, length, 8

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, rotary=nn.RotaryEmbedding(4, learnable=True))
        self.tail = torch.nn.Sequential(nn.RMSNorm(8), nn.PhaseSoftMax())

    def forward(self, z):
        return self.tail(self.layer(z, is_causal=True))


NETWORKS = [Signals, UNet, Tokens]


def input_of(model, batch=3, length=12, dtype=torch.complex64):
    return torch.randn(model.shape(batch, length), dtype=dtype)


def trained(network):
    """In eval mode, with running statistics that are not the first ones."""
    model = network()
    with torch.no_grad():
        model(input_of(model) * (2 + 1j) + 1)
    return model.eval()


def step(model, z, call=None):
    """The output, every gradient and the buffers after one seeded pass, by name."""
    model.zero_grad()
    z = z.detach().requires_grad_()
    torch.manual_seed(1)
    output = model(z) if call is None else call(z)
    output.real.pow(3).sum().backward()
    grads = {name: each.grad for name, each in model.named_parameters()}
    return {"output": output.detach(), "input": z.grad, **grads, **dict(model.named_buffers())}
