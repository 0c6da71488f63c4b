"""The forms of Felzenszwalb and Huttenlocher's graph: their options, and the stages that each runs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpuseg.backend import Array
from gpuseg.checks import number, one_of, whole_number
from gpuseg.inputs import Picture
from gpuseg.stages.filters.stack import Stack
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.feature_space import feature_bytes, feature_graph, merge_features
from gpuseg.stages.merging.grid_merge import (
    Smoothed,
    kept_bytes,
    merge_by_channel,
    merge_grid,
)

FORMS = ("grid", "channels", "features")
LARGEST_SIGMA = 1000
DEFAULT_SCALE = 100


class Form(NamedTuple):
    """The options that choose the graph."""

    name: str = "grid"
    connectivity: Any = None
    n_neighbors: int = 10
    pixels_per_level: float = 5

    def kept_bytes(self, axes: int, channels: int) -> int:
        if self.name == "features":
            return feature_bytes(axes, channels, self.n_neighbors)
        return kept_bytes(axes, channels, by_channel=self.name == "channels")


def check_form(name: Any, connectivity: Any, n_neighbors: Any, pixels_per_level: Any) -> Form:
    """The options of another form are refused. Only the picture can tell which ``connectivity`` is in range."""
    form = Form(
        one_of("form", name, FORMS),
        connectivity,
        whole_number("n_neighbors", n_neighbors, least=1),
        number("pixels_per_level", pixels_per_level, least=1e-6, most=1e6),
    )
    given = {"connectivity": connectivity, "n_neighbors": n_neighbors, "pixels_per_level": pixels_per_level}
    for option in ("connectivity",) if name == "features" else ("n_neighbors", "pixels_per_level"):
        if getattr(form, option) != Form._field_defaults[option]:
            fix = "leave it out" if name == "features" else "add form='features'"
            raise ValueError(f"{option}={given[option]!r} has no effect with form={name!r}; {fix}")
    return form


def segmenter(
    picture: Picture | Stack, spacing: Sequence[float], sigma: float, form: Form
) -> Callable[[Criterion, int], Array]:
    """Return a function from a criterion and a first label to labels. It works along the axes that have a spacing."""
    backend, smoothed = picture.backend, check_blur(picture, spacing, sigma)
    if form.name == "features":
        planes = smoothed.whole()
        graph = feature_graph(backend, planes, spacing, form.n_neighbors, form.pixels_per_level)
        return lambda criterion, start_label: merge_features(backend, graph, criterion, start_label)
    connectivity = check_connectivity(form.connectivity, len(spacing))
    merge = merge_by_channel if form.name == "channels" and picture.channels > 1 else merge_grid
    return lambda criterion, start_label: merge(smoothed, connectivity, criterion, start_label)


def check_blur(picture: Picture | Stack, spacing: Sequence[float], sigma: Any) -> Smoothed:
    sigma = number("sigma", sigma, most=LARGEST_SIGMA)
    return Smoothed(picture, [sigma / step for step in spacing])


def check_connectivity(connectivity: Any, axes: int) -> int:
    return axes if connectivity is None else whole_number("connectivity", connectivity, least=1, most=axes)
