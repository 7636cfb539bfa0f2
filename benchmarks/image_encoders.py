"""Embed ETH-80's photographs with two pretrained models, for unseen_encoders.py.

    MVDIST_SHARED=FOLDER python benchmarks/image_encoders.py eth80_embeddings.npz

It needs torch and transformers, and downloads both models from Hugging Face.
"""

import argparse

import numpy as np
import torch
from hidden_pairs import data_folder
from sklearn.preprocessing import normalize
from transformers import AutoModel

# Each view's model, and the images' side in pixels. DINOv2 takes a multiple of 14.
ENCODERS = {"resnet": ("microsoft/resnet-18", 64), "dino": ("facebook/dinov2-small", 56)}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@torch.inference_mode()
def embed(images: np.ndarray, name: str, side: int) -> np.ndarray:
    """Return a vector of unit length for each image in (images, height, width, 3)."""
    model = AutoModel.from_pretrained(name, use_kernels=False).eval()
    standard = (images / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    pixels = torch.from_numpy(standard).float().permute(0, 3, 1, 2)
    pixels = torch.nn.functional.interpolate(pixels, side, mode="bilinear", antialias=True)
    vectors = [model(pixel_values=batch).pooler_output.flatten(1) for batch in pixels.split(64)]
    return normalize(torch.cat(vectors).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    out = parser.parse_args().out
    with np.load(data_folder() / "eth80/eth80_64.npz") as data:
        views = {view: embed(data["images"], *encoder) for view, encoder in ENCODERS.items()}
        np.savez(out, object_id=data["object_id"], **views)


if __name__ == "__main__":
    main()
