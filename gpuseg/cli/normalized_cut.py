"""``gpuseg normalized-cut``."""

from typing import Any

import click
import numpy as np

from gpuseg.cli.file_job import FileJob, FileOptions
from gpuseg.cli.method import method_command
from gpuseg.cli.options import number, option, positive_number, whole_number
from gpuseg.cli.outputs import LABELS, Output
from gpuseg.methods.normalized_cut import MAX_NCUT, cut_and_eigenvectors
from gpuseg.stages.regions.pixel_graph import AFFINITIES
from gpuseg.stages.spectral.options import CRITERIA, METHODS, SPLITS, CutOptions, cut_options

EIGENVECTORS = Output("eigenvectors", "Also write eigenvectors, each stretched from black to white.", levels=True)


class NormalizedCutJob(FileJob):
    outputs = (EIGENVECTORS,)

    def __init__(self, method: str, options: dict[str, Any], files: FileOptions) -> None:
        self.n_eigenvectors = options.pop("n_eigenvectors")
        cutting = {name: value for name in CutOptions._fields if (value := options.pop(name, None)) is not None}
        cut_options(options["n_segments"], **cutting)
        super().__init__(method, options | cutting, files)

    def parts(self, kind: str) -> list[str]:
        return [str(rank) for rank in range(1, self.n_eigenvectors + 1)] if kind == EIGENVECTORS.name else [""]

    def compute(self, picture: Any) -> Any:
        if not self.wants(EIGENVECTORS):
            return super().compute(picture)
        labels, vectors = cut_and_eigenvectors(picture, self.n_eigenvectors + 1, **self.options)
        pictures = [_stretched(vector) for vector in vectors[1:]]  # the first is flat
        lacking = self.n_eigenvectors - len(pictures)  # there are only as many as pixels are present
        return {LABELS: [labels], EIGENVECTORS.name: pictures + [np.zeros(picture.shape, np.float32)] * lacking}


def _stretched(vector: np.ndarray) -> np.ndarray:
    least, most = np.nanmin(vector), np.nanmax(vector)
    return np.nan_to_num((vector - least) / (most - least or 1))


command = method_command(
    "normalized_cut",
    option("n_segments", type=whole_number(least=1), help="Exactly this many regions. By default, --max-ncut decides."),
    option("max_ncut", type=number(), help="Cuts go on while they cost less. Raise it for more regions."),
    option("min_size", type=whole_number(), help="The smallest object to keep, in pixels. Raise it for speed."),
    option("nodes", type=click.Choice(list(MAX_NCUT)), help="What the graph is made of."),
    option("radius", type=number(least=1), help="For pixels: how far their links reach."),
    option("affinity", type=click.Choice(list(AFFINITIES)), help="For pixels: what weakens a link."),
    option("sigma_color", type=positive_number(), help="For the gaussian affinity: its width in colour."),
    option("sigma_space", type=positive_number(), help="For pixels: the links' width in space."),
    option("method", type=click.Choice(list(METHODS)), help="How eigenvectors become regions."),
    option("criterion", type=click.Choice(list(CRITERIA)), help="What a cut minimises."),
    option("split", type=click.Choice(list(SPLITS)), help="Where an eigenvector is split."),
    option("n_splits", type=whole_number(least=1), help="How many places are tried for the best split."),
    option("max_smoothness", type=number(), help="An eigenvector that is smoother than this is not split."),
    option("n_vectors", type=whole_number(least=2), help="How many eigenvectors the method uses."),
    option("n_clusters", type=whole_number(least=2), help="How many clusters the method starts from."),
    option("tol", type=positive_number(), help="The eigensolver's tolerance."),
    option("n_eigenvectors", type=whole_number(least=1), default=4, help="How many --eigenvectors writes."),
    job=NormalizedCutJob,
)
