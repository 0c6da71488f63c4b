"""Time the reading of a folder of JPEGs and of a 100 MP tiled GeoTIFF, in several checkouts by turns.

    python benchmarks/reading.py FOLDER CHECKOUT [CHECKOUT ...]

The files are made in FOLDER if they are not there, and take 0.9 GB. Each figure is the least of five runs in a new
process, with the files in the system's cache. Only the row for the first read includes loading the libraries.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

PHOTO = Path(__file__).parents[1] / "docs" / "images" / "photo.jpg"
SIDE, TILE, ROUNDS = 10_000, 2048, 5


def make_files(folder):
    import numpy as np
    import PIL.Image
    import rasterio

    folder.mkdir(parents=True, exist_ok=True)
    photo = PIL.Image.open(PHOTO)
    for name, size, count in ("small", (481, 321), 300), ("large", (4000, 3000), 8):
        for index in range(count):
            photo.resize(size).rotate(index).save(folder / f"{name}{index}.jpg", quality=90)
    place = {"crs": "EPSG:32621", "transform": rasterio.Affine(10, 0, 735_000, 0, -10, 7_200_000)}
    layout = {"width": SIDE, "height": SIDE, "count": 3, "tiled": True, "blockxsize": 512, "blockysize": 512}
    pixels = np.moveaxis(np.asarray(photo.resize((SIDE, SIDE))), -1, 0)
    for name, data, nodata in ("bytes", pixels, None), ("counts", pixels * np.uint16(40), 0):
        options = {"dtype": data.dtype, "nodata": nodata, "compress": "deflate", "zlevel": 1}
        with rasterio.open(folder / f"{name}.tif", "w", **place, **layout, **options) as scene:
            scene.write(data)


def measure(folder):
    """Print the seconds that each job takes in the checkout that is first on the path."""
    seconds = {}

    def timed(name, job):
        start = time.perf_counter()
        job()
        seconds[name] = time.perf_counter() - start

    def in_tiles(path):
        with open_image(path) as image:
            for row in range(0, SIDE, TILE):
                for column in range(0, SIDE, TILE):
                    image.pixels[row : row + TILE, column : column + TILE, :]

    timed("import gpuseg", lambda: __import__("gpuseg"))
    from gpuseg.io import open_image, read_image

    read_image(folder / "small0.jpg")
    timed("300 JPEGs of 0.15 MP", lambda: [read_image(path).tags for path in folder.glob("small*.jpg")])
    timed("8 JPEGs of 12 MP", lambda: [read_image(path).tags for path in folder.glob("large*.jpg")])
    timed("GeoTIFF, 8 bits, first read", lambda: read_image(folder / "bytes.tif"))
    for name, path in ("8 bits", folder / "bytes.tif"), ("16 bits with no-data", folder / "counts.tif"):
        timed(f"GeoTIFF, {name}", lambda path=path: read_image(path))
        timed(f"GeoTIFF, {name}, in tiles", lambda path=path: in_tiles(path))
    print(json.dumps(seconds))


def main(folder, checkouts):
    if not (folder / "counts.tif").exists():
        make_files(folder)
    runs = {checkout: [] for checkout in checkouts}
    for _ in range(ROUNDS):
        for checkout in checkouts:
            output = subprocess.check_output([sys.executable, __file__, "--measure", folder, checkout])
            runs[checkout].append(json.loads(output))
    print("| Seconds |", " | ".join(checkouts), "|\n|---|" + "---|" * len(checkouts))
    for name in runs[checkouts[0]][0]:
        print(f"| {name} |", " | ".join(f"{min(run[name] for run in each):.3f}" for each in runs.values()), "|")


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        sys.path[0] = sys.argv[3]
        measure(Path(sys.argv[2]))
    else:
        main(Path(sys.argv[1]), sys.argv[2:])
