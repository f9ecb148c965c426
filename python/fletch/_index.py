"""NumPy's basic indexing, as positions in row-major order."""

import math
import operator
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

_Part: TypeAlias = SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = _Part | tuple[_Part, ...]


class Box(NamedTuple):
    """The elements that an index picks from an array of `shape`."""

    shape: tuple[int, ...]
    # For each of its axes.
    picks: list[range]
    result_shape: tuple[int, ...]

    @staticmethod
    def of(index: Index, shape: tuple[int, ...]) -> "Box":
        parts = list(index) if isinstance(index, tuple) else [index]
        ellipses = [at for at, part in enumerate(parts) if part is ...]
        named = sum(part is not None for part in parts) - len(ellipses)
        if len(ellipses) > 1:
            raise IndexError("an index can have only one ellipsis")
        if named > len(shape):
            raise IndexError(f"{named} indices are too many for the shape {shape}")
        at = ellipses[0] if ellipses else len(parts)
        parts[at : at + 1] = [slice(None)] * (len(shape) - named)

        picks: list[range] = []
        result_shape = []
        for part in parts:
            if part is None:
                result_shape.append(1)
            elif isinstance(part, slice):
                picks.append(range(shape[len(picks)])[part])
                result_shape.append(len(picks[-1]))
            else:
                position = _position(part, len(picks), shape[len(picks)])
                picks.append(range(position, position + 1))
        return Box(shape, picks, tuple(result_shape))

    def neighbours(self) -> range | None:
        """Its elements, if they follow one another."""
        count = math.prod(self.result_shape)
        if not count:
            return range(0)
        strides = list(zip(self.picks, self._strides(len(self.shape)), strict=True))
        first, last = (sum(pick[end] * stride for pick, stride in strides) for end in (0, -1))
        rises = all(pick.step > 0 or len(pick) == 1 for pick in self.picks)
        return range(first, last + 1) if rises and last - first + 1 == count else None

    def spans(self) -> tuple[Any, int]:
        """Its elements, as the numbers of spans of equal length, and that length."""
        import numpy as np

        axes = len(self.shape)
        while axes and self.picks[axes - 1] == range(self.shape[axes - 1]):
            axes -= 1
        numbers = np.zeros(1, np.int64)
        for pick, stride in zip(self.picks, self._strides(axes), strict=False):
            along = np.arange(pick.start, pick.stop, pick.step) * stride
            numbers = np.add.outer(numbers, along).ravel()
        return numbers, math.prod(self.shape[axes:])

    def _strides(self, axes: int) -> list[int]:
        return [math.prod(self.shape[axis + 1 : axes]) for axis in range(axes)]


def _position(part: Any, axis: int, length: int) -> int:
    try:
        # NumPy would take a boolean for a mask.
        position = operator.index(None if isinstance(part, bool) else part)  # type: ignore[arg-type]
    except TypeError:
        raise IndexError(
            f"an index has integers, slices, ... and None, not {part!r}; use take() to pick rows"
        ) from None
    if not -length <= position < length:
        raise IndexError(f"there is no index {position} among the {length} of axis {axis}")
    return position % length
