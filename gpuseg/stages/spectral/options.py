"""The choices that make up a way of cutting."""

from typing import Any, NamedTuple

from gpuseg.checks import number, one_of, whole_number

CRITERIA = ("normalized_cut", "average_cut", "average_association")
SPLITS = ("best", "zero", "median", "mean")
#: These can decide for themselves how many segments there are.
OPEN_ENDED = ("recursive", "successive", "perona_freeman", "condense")
METHODS = ("auto", *OPEN_ENDED, "discretize", "kmeans", "merge", "scott_longuet_higgins")


class CutOptions(NamedTuple):
    """See :func:`gpuseg.graph.normalized_cut`."""

    method: str = "auto"
    criterion: str = "normalized_cut"
    split: str = "best"
    n_splits: int = 10
    max_ncut: float = 0.04
    max_smoothness: float = 0.06
    n_vectors: int | None = None
    n_clusters: int | None = None
    tol: float = 0.01


def check_tol(tol: Any) -> float:
    return number("tol", tol, least=1e-10, most=0.5)


def cut_options(n_segments: int | None, **keywords: Any) -> CutOptions:
    """Check a user's keywords, for an ``n_segments`` that is already checked."""
    for name in keywords:
        if name not in CutOptions._fields:
            raise TypeError(f"{name}={keywords[name]!r} is not an option; a cut takes {', '.join(CutOptions._fields)}")
    given = CutOptions(**keywords)
    if one_of("method", given.method, METHODS) not in ("auto", *OPEN_ENDED) and n_segments is None:
        raise ValueError(
            f"method={given.method!r} needs n_segments; give it, or use one of {', '.join(map(repr, OPEN_ENDED))}"
        )
    return CutOptions(
        given.method,
        one_of("criterion", given.criterion, CRITERIA),
        one_of("split", given.split, SPLITS),
        whole_number("n_splits", given.n_splits, least=1, most=10_000),
        number("max_ncut", given.max_ncut),
        number("max_smoothness", given.max_smoothness),
        None if given.n_vectors is None else whole_number("n_vectors", given.n_vectors, least=2),
        None if given.n_clusters is None else whole_number("n_clusters", given.n_clusters, least=n_segments or 2),
        check_tol(given.tol),
    )
