"""Arrays of any number of dimensions and any first index."""

from itertools import repeat
from math import prod

from louver_connectors.duckdb.functions.registry import check_size, function, vector
from louver_connectors.store import QueryFailed
from louver_connectors.values.nested import Array

_EMPTY = vector([])


@function
def unnest(array: Array) -> list[str | None]:
    return list(array.elements)


@function
def reshaped(array: Array, elements: Array) -> Array:
    return Array(array.dimensions, elements.elements)


@function
def array_ndims(array: Array) -> int | None:
    return len(array.dimensions) or None


@function
def array_dims(array: Array) -> str | None:
    return "".join(f"[{first}:{first + length - 1}]" for length, first in array.dimensions) or None


def _indexes(array: Array, dimension: int) -> range:
    length, first = array.dimensions[dimension - 1] if 1 <= dimension <= len(array.dimensions) else (0, 0)
    return range(first, first + length)


@function
def array_length(array: Array, dimension: int) -> int | None:
    return len(_indexes(array, dimension)) or None


@function
def array_lower(array: Array, dimension: int) -> int | None:
    return next(iter(_indexes(array, dimension)), None)


@function
def array_upper(array: Array, dimension: int) -> int | None:
    return next(reversed(_indexes(array, dimension)), None)


@function
def generate_subscripts(array: Array, dimension: int, backwards: bool = False) -> list[str]:
    return list(map(str, _indexes(array, dimension)[:: -1 if backwards else 1]))


@function
def element(array: Array, *subscripts: int) -> str | None:
    if len(subscripts) != len(array.dimensions):
        return None
    position = 0
    for subscript, (length, first) in zip(subscripts, array.dimensions, strict=True):
        if not 0 <= subscript - first < length:
            return None
        position = position * length + subscript - first
    return array.elements[position]


@function
def array_slice(array: Array, low: int, high: int) -> Array:
    (length, first), *inner = array.dimensions or [(0, 1)]
    start, stop = max(low - first, 0), max(min(high - first + 1, length), 0)
    size = prod(length for length, _ in inner)
    return Array(
        [(stop - start, 1), *((length, 1) for length, _ in inner)], array.elements[start * size : stop * size]
    )


@function
def trim_array(array: Array, count: int) -> Array:
    indexes = _indexes(array, 1)
    if not 0 <= count <= len(indexes):
        raise QueryFailed("2202E", f"number of elements to trim must be between 0 and {len(indexes)}")
    return array_slice(array, indexes.start, indexes.stop - 1 - count)


def _first_index(array: Array | None) -> int:
    if array and len(array.dimensions) > 1:
        raise QueryFailed("22000", "argument must be empty or one-dimensional array")
    return array.dimensions[0][1] if array and array.dimensions else 1


@function
def array_append(array: Array | None, value: str | None) -> Array:
    return vector([*(array.elements if array else ()), value], _first_index(array))


@function
def array_prepend(value: str | None, array: Array | None) -> Array:
    return vector([value, *(array.elements if array else ())], _first_index(array))


@function
def array_cat(one: Array | None, other: Array | None) -> Array | None:
    if not (one and other and one.elements and other.elements):
        return one if one and (one.elements or not other) else other
    rank = max(len(one.dimensions), len(other.dimensions))
    left, right = (
        [(1, 1)] * (len(side.dimensions) == rank - 1) + list(side.dimensions) for side in (one, other)
    )
    if left[1:] != right[1:] or len(left) != len(right):
        raise QueryFailed("2202E", "cannot concatenate incompatible arrays")
    first = (left if len(one.dimensions) == rank else right)[0][1]
    return Array([(left[0][0] + right[0][0], first), *left[1:]], [*one.elements, *other.elements])


@function
def stacked(accumulating: bool, *arrays: Array | None) -> Array | None:
    """An array of arrays, as `ARRAY[...]` or, with `accumulating`, as an aggregate makes it."""
    if accumulating and None in arrays:
        raise QueryFailed("22004", "cannot accumulate null arrays")
    shapes = {tuple(array.dimensions) if array else () for array in arrays}
    if len(shapes) > 1 or (accumulating and () in shapes):
        raise QueryFailed(
            "2202E", "multidimensional arrays must have array expressions with matching dimensions"
        )
    elements = [value for array in arrays if array for value in array.elements]
    return Array([(len(arrays), 1), *shapes.pop()], elements) if shapes else None


@function
def array_fill(value: str | None, lengths: Array | None, firsts: Array | None = _EMPTY) -> Array:
    if not lengths or not firsts or None in (*lengths.elements, *firsts.elements):
        raise QueryFailed("22004", "dimension array or low bound array cannot be null")
    sizes = [int(length or 0) for length in lengths.elements]
    if firsts.elements and len(firsts.elements) != len(sizes):
        raise QueryFailed("2202E", "wrong number of array subscripts")
    if len(sizes) > 6 or min(sizes, default=0) < 0:
        raise QueryFailed("54000", "array size exceeds the maximum allowed")
    check_size(prod(sizes) * (16 + len(value or "")))
    starts = [int(first or 0) for first in firsts.elements] or repeat(1)
    return Array(list(zip(sizes, starts, strict=False)), [value] * prod(sizes) if sizes else [])


@function
def search_start(array: Array) -> int:
    if len(array.dimensions) > 1:
        raise QueryFailed("0A000", "searching for elements in multidimensional arrays is not supported")
    return _first_index(array)


@function
def array_to_json(array: Array) -> str:
    """`array` holds JSON text."""
    pieces = [value or "null" for value in array.elements]
    for length, _ in reversed(array.dimensions):
        pieces = [f"[{','.join(pieces[at : at + length])}]" for at in range(0, len(pieces), length)]
    return pieces[0] if pieces else "[]"


@function
def starting_at(array: Array, first: int) -> Array:
    return vector(list(array.elements), first)


@function
def array_to_string(array: Array, separator: str, null: str | None = None) -> str:
    check_size(len(array.elements) * (len(separator) + len(null or "")))
    return separator.join(
        text for value in array.elements if (text := null if value is None else value) is not None
    )
