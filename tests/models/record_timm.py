"""Records timm's logits for `pixels()`. Run it with a Python that has timm."""

from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("recorded") / "timm_logits.npz"
NAMES = ("resnet18.a1_in1k", "resnet50.a1_in1k")


def pixels():
    """Two images of waves and blocks, in integers so that they are the same everywhere."""
    rows, columns, channels = np.mgrid[:224, :224, :3]
    waves = abs((rows * (channels + 1) + columns * columns // 40) % 510 - 255)
    blocks = (rows // 28 * 97 + columns // 20 * 57 + channels * rows // 3) % 256
    return np.stack([waves, blocks]).astype("uint8")


def main():
    import timm
    import torch

    logits = {}
    for name in NAMES:
        model = timm.create_model(name, pretrained=True).eval()
        images = (pixels() / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
        with torch.no_grad():
            logits[name] = model(torch.tensor(images, dtype=torch.float32).permute(0, 3, 1, 2)).numpy()
    np.savez(RECORDING, **logits)


if __name__ == "__main__":
    main()
