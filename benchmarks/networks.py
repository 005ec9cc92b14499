"""handrail.deep on digits, on a pretrained ResNet-18, and beside laplace-torch on LeNet."""

import json
import runpy
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from common import peak_gb, run_named, show, timed
from lenet import lenet, saved
from scipy import ndimage
from sklearn.datasets import load_digits, load_sample_images
from torch import nn

from handrail import deep

PEER = Path(__file__).parents[1] / ".venv-laplace-torch" / "bin" / "python"


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return residual.add_(self.downsample(x)).relu_()


def pretrained_resnet():
    """He et al. (2016), with the weights of Wightman, Touvron and Jégou (2021)."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    network = nn.Sequential()
    network.conv1, network.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    network.relu, network.pool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    for stage, width in enumerate((64, 128, 256, 512), 1):
        blocks = nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
        network.add_module(f"layer{stage}", blocks)
    network.average, network.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    network.fc = nn.Linear(512, 1000)
    network.load_state_dict(
        load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    )
    return network.eval()


def crops(count, seed):
    """Of scikit-learn's two photographs, scaled as for ImageNet."""
    photographs, rng = load_sample_images().images, np.random.default_rng(seed)
    corners = rng.integers([2, 200, 400], size=(count, 3))
    pixels = np.stack([photographs[i][y : y + 224, x : x + 224] for i, y, x in corners])
    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return scaled.transpose(0, 3, 1, 2).astype("float32")


@torch.no_grad()
def resnet():
    network, images = pretrained_resnet(), crops(16, 0)
    (apply, params), seconds = timed(deep.from_torch, network, images)
    expected = network(torch.tensor(images)).numpy()
    show(
        "import",
        seconds=seconds,
        largest_error=float(np.abs(apply(params, images) - expected).max()),
    )


def perceptron():
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(64, 128), nn.BatchNorm1d(128), nn.ReLU()),
        *(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 7)),
    )


def digits():
    """The example's comparison, for two networks, each on three splits."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "digits.py"))
    for design in (example["convolutional"], perceptron):
        for seed in range(3):
            for name, figures in example["compare"](seed, design).items():
                show(f"{design.__name__}, split {seed}, {name}", **figures)


def resnet_constrained():
    """Laplace on 1,000 crops, and then a rule on 500 upside-down ones too."""
    network = pretrained_resnet()
    with torch.no_grad():
        labels = [network(torch.tensor(crops(20, seed))).argmax(1) for seed in range(50)]
    unwanted = int(network(torch.tensor(crops(20, 99)).flip(2)).argmax(1).mode().values)

    class Crops:
        def __init__(self, seeds, flipped=False):
            self.seeds, self.step = seeds, -1 if flipped else 1

        def __iter__(self):
            return (crops(20, seed)[:, :, :: self.step] for seed in self.seeds)

    def rule(seeds):
        return deep.Constraint(Crops(seeds, flipped=True), f"y != {unwanted}")

    def training():
        return zip(Crops(range(50)), labels, strict=True)

    plain, plain_seconds = timed(deep.laplace, network, training(), weights="last_layer")
    posterior, seconds = timed(deep.constrain, network, training(), None, [rule(range(50, 75))])
    show("seconds", laplace=plain_seconds, constrain=seconds, ratio=seconds / plain_seconds)
    before, after = (each.audit(rule(range(75, 85)))[0] for each in (plain, posterior))
    same = np.mean(plain.predict(Crops(range(85, 95))) == posterior.predict(Crops(range(85, 95))))
    broken = {"broken_before": before.violation_rate, "broken_after": after.violation_rate}
    show("new crops", **broken, same_class_if_upright=same, peak_gb=peak_gb())


def ours(folder):
    """In a process of its own, like the peer. Compilation is timed; imports are not."""
    import_module("torch._dynamo")  # torch.export needs it, and any PyTorch optimiser imports it
    network, X, y, new = saved(folder)
    posterior, fitting = timed(deep.laplace, network, X, y, prior_precision=1.0)
    predicting = timed(posterior.predict_proba, new)[1]
    print(json.dumps([fitting, predicting, posterior.output_variance(new).tolist()]))


def beside_laplace_torch():
    if not PEER.exists():
        sys.exit("Run `make .venv-laplace-torch` first.")
    for bias in (True, False):
        compare(bias)


def compare(bias):
    digits, rng = load_digits(), np.random.default_rng(0)
    large = ndimage.zoom(digits.images / 16, (1, 3.5, 3.5), order=1)[:, None].astype("float32")
    chosen = np.append(rng.integers(1000, size=10_000), rng.integers(1000, 1797, size=2000))
    images = np.stack([np.roll(large[i], rng.integers(-2, 3, 2), (1, 2)) for i in chosen])
    X, y, new = (
        images[:10_000],
        digits.target[chosen[:10_000]],
        images[10_000 : None if bias else 10_100],
    )
    torch.manual_seed(0)
    network = lenet(bias)
    optimizer = torch.optim.Adam(network.parameters(), weight_decay=1e-4)
    for batch in torch.randint(len(y), (600, 64)).numpy():
        optimizer.zero_grad()
        nn.functional.cross_entropy(
            network(torch.tensor(X[batch])), torch.tensor(y[batch])
        ).backward()
        optimizer.step()
    here, variances = Path(__file__).parent, []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/data.npz", X=X, y=y, new=new)
        torch.save(network.state_dict(), f"{folder}/weights.pt")
        for name, command in {
            "handrail": [sys.executable, "-c", f"import networks; networks.ours({folder!r})"],
            "laplace-torch": [PEER, "lenet.py", folder],
        }.items():
            fitting, predicting, variance = json.loads(subprocess.check_output(command, cwd=here))
            if bias:
                show(name, fit=fitting, predict=predicting)
            variances.append(np.array(variance))
    gap = np.abs(variances[0] / variances[1] - 1).max()
    show("variances" if bias else "without biases, and theirs in float64", largest_relative_gap=gap)


if __name__ == "__main__":
    run_named(digits, resnet, resnet_constrained, beside_laplace_torch)
