"""Find the foreground of a photograph with DINOv2 features and one normalized cut.

    pip install torch transformers pillow
    python examples/dinov2_cut.py photo.jpg cut.png

The first run downloads facebook/dinov2-small from the Hugging Face hub.
"""

import argparse

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModel

from gpuseg import feature_cut

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet, as the model expects


def patch_features(model, photo, patches):
    """Return (rows, cols, channels) features, with this many patches along the longer side."""
    cols, rows = (max(round(patches * side / max(photo.size)), 1) for side in photo.size)
    side = model.config.patch_size
    pixels = (np.asarray(photo.resize((cols * side, rows * side))) / 255 - MEAN) / DEVIATION
    with torch.inference_mode():
        tokens = model(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(model.device, model.dtype)).last_hidden_state
    return tokens[0, 1:].reshape(rows, cols, -1)  # the first token stands for the whole picture


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo")
    parser.add_argument("output", help="the photograph, with its background darkened")
    parser.add_argument("--patches", type=int, default=60, help="along the longer side")
    parser.add_argument("--tau", type=float, help="the cosine that links two patches; by default it is fitted to them")
    arguments = parser.parse_args()

    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    model = AutoModel.from_pretrained("facebook/dinov2-small").to("cuda" if torch.cuda.is_available() else "cpu")
    labels = feature_cut(patch_features(model, photo, arguments.patches), tau=arguments.tau).cpu().numpy()

    border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    is_foreground = labels != np.bincount(border).argmax()
    mask = Image.fromarray(is_foreground).resize(photo.size)
    Image.composite(photo, photo.point(lambda value: value // 4), mask).save(arguments.output)
    print(f"the foreground covers {is_foreground.sum()} of {is_foreground.size} patches")


if __name__ == "__main__":
    main()
