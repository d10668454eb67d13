"""STFFT written out equation by equation: the oracle for the fast one, and its speed baseline.

It takes the fast network's weights by name and shares none of its code.
"""

import torch
from torch.nn import functional as F


def layer_norm(y, scale):  # Eq. 10
    mean, variance = y.mean(1, keepdim=True), y.var(1, keepdim=True, unbiased=False)
    return (y - mean) / torch.sqrt(variance + 1e-5) * scale.view(-1, *[1] * (y.ndim - 2))


def conv3(y, weight):
    return F.conv2d(y, weight, padding=1, groups=y.shape[1])


def attention(q, k, v, beta):  # Eq. 4, 16 and 19
    batch, channels, rows, columns = v.shape
    q, k, v = (t.reshape(batch, len(beta), -1, rows * columns) for t in (q, k, v))
    q, k = F.normalize(q, dim=-1), F.normalize(k, dim=-1)
    weights = torch.sigmoid(q @ k.transpose(-2, -1) / beta.view(-1, 1, 1))
    return (weights @ v).reshape(batch, channels, rows, columns)


def high_intensity(y, weight, pooling):  # Eq. 6 and 8
    parts = []
    if pooling in ("both", "max"):
        parts.append(y.amax((2, 3), keepdim=True) * y)
    if pooling in ("both", "mean"):
        parts.append(y.mean((2, 3), keepdim=True) * y)
    return F.conv2d(torch.cat(parts, dim=1), weight)


def stmsa(y, w, pooling):
    y_ln = layer_norm(y, w("norm.weight"))
    q = conv3(y_ln, w("query.weight"))  # Eq. 5
    q = high_intensity(q, w("query_unit.project.weight"), pooling)
    k = conv3(y_ln, w("key.weight"))  # Eq. 7
    k = high_intensity(k, w("key_unit.project.weight"), pooling)
    v = conv3(y_ln, w("value.weight"))  # Eq. 9
    return F.conv2d(attention(q, k, v, w("beta")), w("out.weight")) + y  # Eq. 3


def gstffn(y, w):
    """On (batch, channel, time, y, x)."""
    y_ln = layer_norm(y, w("norm.weight"))

    def branch(name):  # Eq. 12 and 13
        spread = F.conv3d(y_ln, w(f"{name}.0.weight"), padding=1, groups=y.shape[1])
        return F.conv3d(spread, w(f"{name}.1.weight")[..., None])

    gated = F.gelu(branch("first")) * torch.sigmoid(branch("second"))
    return F.conv3d(gated, w("out.weight")[..., None]) + y  # Eq. 14 and 11


def project(y_ln, w, name):  # Eq. 17 and 21
    return conv3(F.conv2d(y_ln, w(f"{name}.0.weight")), w(f"{name}.1.weight"))


def mhsffa(y, w):
    y_ln = layer_norm(y, w("norm.weight"))
    q, k, v = (project(y_ln, w, name) for name in ("query", "key", "value"))
    q = q * F.gelu(k)  # Eq. 18
    k = k * torch.sigmoid(q)
    return F.conv2d(attention(q, k, v, w("beta")), w("out.weight")) + y  # Eq. 15


def cafffn(y, w):
    y_ln = layer_norm(y, w("norm.weight"))
    y1, y2 = project(y_ln, w, "first"), project(y_ln, w, "second")
    y1 = y1 * torch.sigmoid(y2)  # Eq. 22
    y2 = y2 * F.gelu(y1)
    weight = torch.cat([w("out_first.weight"), w("out_second.weight")], dim=1)
    return F.conv2d(torch.cat([y1, y2], dim=1), weight) + y  # Eq. 23 and 20


def plain_stfft(x, weights, *, depths, patch=1, pooling="both", shared_attention=True, **_):
    def under(prefix):
        return lambda name: weights[f"{prefix}.{name}"]

    rows, columns = x.shape[-2:]
    padding = (0, -columns % (4 * patch), 0, -rows % (4 * patch))
    frames = [F.pad(frame, padding, mode="replicate") for frame in x.unbind(1)]
    embed = weights["embed.weight"], weights["embed.bias"]
    frames = [F.conv2d(frame, *embed, stride=patch, padding=1) for frame in frames]

    skips = []
    for level in range(3):
        if level:
            frames = [F.conv2d(f, weights[f"down.{level - 1}.weight"], stride=2) for f in frames]
        for block in range(depths[level]):
            name = f"encoders.{level}.{block}"
            frames = [
                stmsa(frame, under(f"{name}.attention.{0 if shared_attention else t}"), pooling)
                for t, frame in enumerate(frames)
            ]
            frames = gstffn(torch.stack(frames, dim=2), under(f"{name}.feedforward")).unbind(2)
        skips.append(torch.cat(frames, dim=1))

    y = skips[2]
    for level in (2, 1, 0):
        if level < 2:
            y = F.interpolate(y, scale_factor=2, mode="bilinear")
            merge = torch.cat([weights[f"up.{level}.weight"], weights[f"skip.{level}.weight"]], 1)
            y = F.conv2d(torch.cat([y, skips[level]], dim=1), merge)
        for block in range(depths[level]):
            y = mhsffa(y, under(f"forecasters.{level}.{block}.0"))
            y = cafffn(y, under(f"forecasters.{level}.{block}.1"))
    y = F.pixel_shuffle(F.conv2d(y, weights["head.weight"], weights["head.bias"]), patch)
    return y[:, :, None, :rows, :columns]
