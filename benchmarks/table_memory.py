"""The peak memory of the command with ``--table``, on a mosaic that runs in tiles.

``python -m benchmarks.table_memory PHOTOS SCRATCH --megapixels 1000`` needs about 12 bytes of disk for each pixel.
"""

import argparse
import math
import tempfile
from pathlib import Path

import pyarrow.parquet
import zarr

from benchmarks import inputs
from benchmarks.memory import peak_memory
from benchmarks.mosaic import Mosaic


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--megapixels", type=float, default=1000)
    given = parser.parse_args()
    mosaic = Mosaic(list(inputs.named_photos(given.photos, False).values()), math.isqrt(int(given.megapixels * 1e6)))
    with tempfile.TemporaryDirectory(dir=given.scratch) as folder:
        image, labels, table = (Path(folder, name) for name in ("mosaic.zarr", "labels.tif", "table.parquet"))
        mosaic.copy_to(zarr.create_array(image, shape=mosaic.shape, dtype=mosaic.dtype, chunks=(512, 512, 3)))
        words = ["felzenszwalb", image, "-o", labels, "--table", table, "--tile", 2048, "--device", "cpu"]
        memory = peak_memory("from gpuseg.cli import main", "main(sys.argv[1:], standalone_mode=False)", words)
        regions = pyarrow.parquet.read_metadata(table).num_rows
    print(f"{given.megapixels:,g} MP, {regions:,} regions: {memory.peak / 2**30:.2f} GiB")


if __name__ == "__main__":
    main()
