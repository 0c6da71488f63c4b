"""The gradients of pooling and painting. Each is written with the other, so they can be differentiated again.

A result is computed before it gets here, and comes in a list so that PyTorch does not take it for an input.
"""

from typing import Any

import torch


class Pooled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Any, result: list[Any], regions: Any, axis: int | None, reduce: str) -> Any:
        context.regions, context.axis, context.reduce, context.shape = regions.kept(), axis, reduce, features.shape
        if reduce in ("min", "max"):
            context.save_for_backward(features, result[0])
        return result[0]

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        regions, axis = context.regions, context.axis

        def paint(values: Any) -> Any:
            return regions.paint(values[:, 0] if axis is None else values, axis)

        def shared_by(pixels: Any, pixels_axis: int | None) -> Any:
            counts = regions.sum(pixels, pixels_axis)  # in float64, as half precision cannot count far
            return paint((gradient / counts.clamp(min=1)).to(gradient.dtype))

        if context.reduce == "sum":
            spread = paint(gradient)
        elif context.reduce == "mean":
            shape = [length for each, length in enumerate(context.shape) if each != axis]
            spread = shared_by(torch.ones(shape, dtype=torch.bool, device=gradient.device), None)
        else:
            features, result = (each.detach() for each in context.saved_tensors)
            is_extreme = features == paint(result)
            spread = torch.where(is_extreme, shared_by(is_extreme, axis), 0)
        return spread, None, None, None, None


class Painted(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Any, result: list[Any], regions: Any, axis: int | None) -> Any:
        context.regions, context.axis, context.shape = regions.kept(), axis, values.shape
        return result[0]

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        sums = context.regions.sum(gradient, context.axis)
        sums = torch.nn.functional.pad(sums, (0, 0, 0, context.shape[0] - len(sums)))  # rows past the greatest label
        return sums.reshape(context.shape), None, None, None
