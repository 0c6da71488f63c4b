"""The public calls."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

from gpuseg.backend import select_backend
from gpuseg.batch.cluster import check_client, run_on_cluster
from gpuseg.batch.job import Job, Work
from gpuseg.batch.local import run_here
from gpuseg.batch.sources import channel_axis_in_stack, check_is_batch, is_array, works_of
from gpuseg.inputs.arrays import is_instance, take_array
from gpuseg.inputs.labelled import stacked
from gpuseg.io.xarrays import is_data_array


def segment_batch(images: Any, method: str = "felzenszwalb", *, client: Any = None, **options: Any) -> Any:
    """Segment many images at the hardware's full rate. Each result equals that of calling the method itself.

    Parameters
    ----------
    images : stack, or iterable of images or paths
        A NumPy, CuPy, PyTorch or xarray array of shape (N, H, W), (N, H, W, C) or (N, C, H, W); or images of any sizes.
    method, client, **options
        As for :func:`iter_segment`.

    Returns
    -------
    labels : (N, H, W) array, or list
        For a stack, a stack of its kind on its device. Otherwise, and for uncut hierarchies, a list.

    Examples
    --------
    >>> segment_batch([[[0, 0, 255]], [[0], [255]]], sigma=0, min_size=1)
    [array([[1, 1, 2]], dtype=int32), array([[1],
           [2]], dtype=int32)]
    """
    if not is_array(images) or (
        method == "hierarchy" and options.get("n_segments") is options.get("threshold") is None
    ):
        return list(iter_segment(images, method, client=client, **options))
    if is_data_array(images):
        return stacked(list(iter_segment(images, method, client=client, **options)), images)
    given = take_array("images", images)
    stack = images if is_instance(images, "numpy.ma", "MaskedArray") else given.array
    home = select_backend("cpu" if given.gpu is None else "cuda", given.gpu)
    labels = None
    for index, result in enumerate(iter_segment(stack, method, client=client, **options)):
        with home.active():
            if labels is None:
                labels = home.xp.empty((len(stack), *result.shape), result.dtype)
            elif result.itemsize > labels.itemsize:
                labels = labels.astype(result.dtype)
            labels[index] = home.adopt(result)
    return given.give_back(labels)


def iter_segment(images: Any, method: str = "felzenszwalb", *, client: Any = None, **options: Any) -> Iterator[Any]:
    """Segment images lazily, in order and in bounded memory. Each result equals that of calling the method itself.

    Parameters
    ----------
    images : iterable of images or paths, or a stack
        It may be endless. Some images are read ahead, and copied if the iterable could reuse their memory.
    method : str
        The name of a gpuseg function. "hierarchy" gives labels if ``n_segments`` or ``threshold`` is among the
        options, and else hierarchies.
    client : distributed.Client, optional
        The Dask cluster to run on. Its workers must see the same files.
    **options
        The method's options, which apply to each image on its own. ``mask`` is a 2-D array for all images, or
        a stack or iterable with a mask, or None, for each. ``cut_method`` is the ``method`` of
        :func:`gpuseg.normalized_cut`.

    Yields
    ------
    labels : array
        Of the image's kind, on the image's device; NumPy for a path. An image that fails raises its error at its
        turn, which ends the iteration.

    Examples
    --------
    >>> [int(labels.max()) for labels in iter_segment([[[0, 0, 0]], [[0, 0, 255]]], sigma=0, min_size=1)]
    [1, 2]
    """
    if is_array(images):
        options["channel_axis"] = channel_axis_in_stack(images.shape, options.get("channel_axis", "auto"))
    check_is_batch(images)
    if method == "normalized_cut" and "cut_method" in options:
        options["method"] = options.pop("cut_method")
    works = works_of(images, options.pop("mask", None), remote=client is not None)
    at_hand = is_array(images) or isinstance(images, list | tuple)
    return _results(run(Job(method, options), works, client, at_hand))


def run(job: Job, works: Iterable[Work], client: Any = None, at_hand: bool = False) -> Generator[Work, None, None]:
    """Yield each piece of work settled, in order. ``at_hand`` is as for :func:`run_here`."""
    check_client(client)
    return run_here(job, works, at_hand) if client is None else run_on_cluster(job, works, client)


def _results(works: Generator[Work, None, None]) -> Iterator[Any]:
    with closing(works):
        for index, work in enumerate(works):
            if work.error is not None:
                work.error.add_note(f"This is image {index} of the batch, counting from 0.")
                raise work.error
            yield work.result
