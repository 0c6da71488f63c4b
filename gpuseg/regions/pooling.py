"""Values moved from pixels to regions, and back."""

from typing import Any

import numpy as np

from gpuseg.checks import number, one_of, whole_number
from gpuseg.inputs.arrays import is_instance, take_array
from gpuseg.io.xarrays import is_data_array
from gpuseg.regions.arguments import Opened, Pixels, four_axes, open_labels
from gpuseg.stages.regions.borders import small_numbers
from gpuseg.stages.tallies.pairs import commonest
from gpuseg.stages.tallies.values import REDUCTIONS, Values, painted, pooled


def pool(
    labels: Any,
    features: Any,
    reduce: str = "mean",
    *,
    channel_axis: int | str | None = -1,
    start_label: int = 1,
    mask: Any = None,
    batch: bool = False,
    device: str = "auto",
) -> Any:
    """Reduce each channel over each region. Gradients flow to a PyTorch tensor of features.

    Parameters
    ----------
    labels : array of int
    features : array
        In the labels' shape, with or without channels.
    reduce : "mean", "sum", "min" or "max"
        Pixels that tie for the least or the greatest value share its gradient.
    channel_axis : int, None or "auto"
        Among all the axes of `features`, so 1 for PyTorch's batches.
    mask : array of bool, optional
        False leaves a pixel out, as does NaN or infinity in any channel.
    start_label, batch, device
        See :mod:`gpuseg.regions`.

    Returns
    -------
    (regions, channels) array
        In the features' dtype if they are floats, and else ``float64``. A region with no pixel has NaN, or a sum of 0.

    Examples
    --------
    >>> pool([[1, 1, 2]], [[[1, 10], [3, 20], [5, 70]]])
    array([[ 2., 15.],
           [ 5., 70.]])
    """
    reduce = one_of("reduce", reduce, REDUCTIONS)
    channel_axis = "auto" if is_data_array(features) and channel_axis == -1 else channel_axis
    pixels = Pixels.of("features", features, channel_axis, mask, batch)
    with open_labels(labels, start_label, batch, device, pixels.given) as opened:
        (values, kept), dtype = pixels.on(opened), pixels.given.array.dtype
        opened.check_room(16 * values.channels + 24)
        dtype = dtype.newbyteorder("=") if dtype.kind == "f" and dtype.itemsize < 8 else np.float64
        result, present = pooled(opened.stack, values, kept, reduce, dtype)
        result = _like(features, opened.give_back(result))
        if not _needs_gradient(features):
            return result
        from gpuseg.regions.gradients import Pooled  # imports PyTorch

        return Pooled.apply(features, [result], _Regions(opened, present), pixels.axis_for(opened), reduce)


def paint(
    labels: Any,
    values: Any,
    *,
    start_label: int = 1,
    channel_axis: int = -1,
    fill: float = 0,
    batch: bool = False,
    device: str = "auto",
) -> Any:
    """Give each pixel its region's values: the reverse of :func:`pool`. Gradients flow to a PyTorch tensor of values.

    Parameters
    ----------
    labels : array of int
    values : (regions,) or (regions, channels) array
    channel_axis : int
        Where the result has its channels, if there are any.
    fill : float
        The value of pixels that are left out.
    start_label, batch, device
        See :mod:`gpuseg.regions`.

    Returns
    -------
    array
        In the labels' shape, with any channels, and in the dtype of `values`.

    Examples
    --------
    >>> paint([[1, 1, 2, 0]], [5, 7])
    array([[5, 5, 7, 0]])
    """
    given = take_array("values", values, may_be_empty=True)
    with open_labels(labels, start_label, batch, device, given) as opened:
        stack, shape, axes = opened.stack, tuple(given.array.shape), len(opened.shape)
        if len(shape) not in (1, 2) or shape[0] < stack.regions or (batch and shape[0] != stack.regions):
            raise ValueError(
                f"values has shape {shape}; give ({stack.regions},) or ({stack.regions}, channels), "
                f"with a row for each label from start_label={start_label} up"
            )
        axis = whole_number("channel_axis", channel_axis, least=-axes - 1, most=axes) if len(shape) == 2 else None
        result = _Regions(opened, None).paint(values, axis, _take_fill(fill, given.array.dtype))
        return _on_grid_of(labels, result)


def vote(
    labels: Any, classes: Any, *, start_label: int = 1, fill: int = 0, batch: bool = False, device: str = "auto"
) -> Any:
    """Snap a map of classes to the regions: all the pixels of a region get its commonest class.

    Parameters
    ----------
    labels : array of int
    classes : array of int or bool
        It covers the same picture as the labels, and may be coarser: each pixel takes the class under its centre.
        The least class wins a tie. Those that a masked array masks have no vote.
    fill : int
        The class of pixels that are left out, and of regions with no vote.
    start_label, batch, device
        See :mod:`gpuseg.regions`.

    Returns
    -------
    array
        In the labels' shape, and the dtype of `classes`.

    Examples
    --------
    >>> vote([[1, 1, 1, 1, 2, 2, 2, 2, 2]], [[7, 9, 9]])
    array([[7, 7, 7, 7, 9, 9, 9, 9, 9]])
    """
    given = take_array("classes", classes)
    if given.array.dtype.kind == "f":
        raise TypeError(f"classes have dtype {given.array.dtype}; give integers, such as the argmax of scores")
    with open_labels(labels, start_label, batch, device, given) as opened:
        stack, backend, shape = opened.stack, opened.stack.backend, tuple(given.array.shape)
        if len(shape) != len(opened.shape) or shape[:batch] != opened.shape[:batch]:
            raise ValueError(f"classes have shape {shape}, and labels {opened.shape}; give the same axes and images")
        opened.check_room(32)
        array, fill = backend.adopt(given.array), _take_fill(fill, given.array.dtype)
        numbers, count = small_numbers(backend, array)
        class_of = backend.xp.full(count + 1, fill, array.dtype)
        class_of[numbers] = array
        if is_instance(classes, "numpy.ma", "MaskedArray"):
            numbers = backend.xp.where(backend.adopt(np.ma.getmaskarray(classes)), np.int32(-1), numbers)
        winners = class_of.take(commonest(stack, numbers.reshape(four_axes(shape, batch)), count))
        return _on_grid_of(labels, opened.give_back(painted(stack, winners, fill).reshape(opened.shape)))


class _Regions:
    """Checked labels, with the two operations that are each other's gradient."""

    def __init__(self, opened: Opened, present: Any) -> None:
        self._opened, self._present, self._backend = opened, present, opened.stack.backend

    def kept(self) -> "_Regions":
        """Return the same with copies of the caller's arrays, which may be changed before the gradient is taken."""
        with self._backend.active():
            stack = self._opened.stack._replace(labels=self._opened.stack.labels.copy())
            return _Regions(self._opened._replace(stack=stack), None if self._present is None else self._present.copy())

    def paint(self, values: Any, axis: int | None, fill: Any = 0) -> Any:
        backend, opened, given = self._backend, self._opened, take_array("values", values, may_be_empty=True)
        with backend.active():
            result = painted(opened.stack, backend.adopt(given.array), fill)
            result = result.reshape(opened.shape + given.array.shape[1:])
            if self._present is not None:
                result[~self._present.reshape(opened.shape)] = fill
            result = _like(values, opened.give_back(result if axis is None else backend.xp.moveaxis(result, -1, axis)))
        if not _needs_gradient(values):
            return result
        from gpuseg.regions.gradients import Painted  # imports PyTorch

        return Painted.apply(values, [result], self, axis)

    def sum(self, features: Any, axis: int | None) -> Any:
        """Add up a tensor as it is, so that a gradient which is not finite stays so."""
        from gpuseg.regions.gradients import Pooled  # imports PyTorch

        backend, array = self._backend, take_array("features", features).array
        with backend.active():
            values = Values.of(backend, backend.adopt(array), None if axis is None else axis % array.ndim)
            sums = pooled(self._opened.stack, values, self._present, "sum", np.float64, skips=False)[0]
            result = _like(features, self._opened.give_back(sums))
        return Pooled.apply(features, [result], self, axis, "sum") if _needs_gradient(features) else result


def _needs_gradient(value: Any) -> bool:
    return is_instance(value, "torch", "Tensor") and getattr(value, "requires_grad", False)


def _like(given: Any, result: Any) -> Any:
    """Give a tensor of floats its own dtype back, as NumPy has no bfloat16."""
    return result.to(given.dtype) if is_instance(given, "torch", "Tensor") and given.is_floating_point() else result


def _on_grid_of(labels: Any, result: Any) -> Any:
    """Give a result the coordinates of labels that are a ``DataArray``."""
    if not (is_data_array(labels) and isinstance(result, np.ndarray) and result.shape == labels.shape):
        return result
    return labels.copy(data=result).drop_attrs(deep=False)


def _take_fill(fill: Any, dtype: np.dtype) -> Any:
    if isinstance(fill, bool | np.bool_):
        return fill
    if dtype.kind == "f":
        return fill if fill != fill else number("fill", fill, least=-np.inf)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return whole_number("fill", fill, least=least, most=most)
