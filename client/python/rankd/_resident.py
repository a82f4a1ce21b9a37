"""Arrays that lie in the daemon, and a call on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _arrays as arrays
from . import _convert as convert
from . import _numbers as numbers
from . import _outputs as outputs
from . import _transfer as transfer
from ._args import DTYPES, REDUCTIONS, CopyArgs, ReduceArgs
from ._arrays import Array, DType, Shape
from ._call import EMPTY_ARRAY
from ._chain import Chain, Step
from ._connection import Connection
from ._errors import invalid
from ._library import ENGINES, Options, native

if TYPE_CHECKING:
    import torch

KeysT = TypeVar("KeysT", NDArray[Any], "torch.Tensor", "ResidentArray")


class _Storage:
    """The memory that an array and its views share. A call in flight keeps the region alive."""

    def __init__(self, connection: Connection, size: int, engine: str) -> None:
        self.connection, self.engine = connection, engine
        with connection:
            self.region: native.Region | None = native.Region(
                connection.handle, size, engine=ENGINES.index(engine), resident=True
            )


class _Count:
    """A length that a step of a chain writes, and that is fetched only if somebody asks."""

    def __init__(self, cell: ResidentArray, chain: Chain) -> None:
        self.cell, self.chain = cell, chain
        self.value: int | None = None

    def fetch(self) -> int:
        if self.value is None:
            self.chain.wait()
            self.value = int(self.cell.download())
        return self.value


class ResidentArray:
    """A packed array in the daemon, from `Client.upload`, `Client.resident_zeros` or an operation.

    Indexing the first axis gives a view, and assigning to one writes it. The memory is freed with
    the last view, by `free`, at the end of a `with`, or when the connection ends.
    """

    def __init__(
        self,
        storage: _Storage,
        offset: int,
        room: Shape,
        dtype: DType,
        count: _Count | None = None,
    ) -> None:
        self._storage, self._offset, self._dtype = storage, offset, dtype
        self._room = room  # the shape, unless there is a count for the first axis
        self._count = count

    @property
    def shape(self) -> Shape:
        """Waits for the chain, if a step of one has yet to give the length."""
        return (self._count.fetch(), *self._room[1:]) if self._count else self._room

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._room)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return int(self._dtype.itemsize)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def engine(self) -> str:
        """Whose memory it is in: "cuda" or "cpu"."""
        return self._storage.engine

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array with no axis has no length")
        return self.shape[0]

    def __bool__(self) -> NoReturn:
        raise TypeError("a resident array has no truth value; download it")

    def __iter__(self) -> NoReturn:
        raise TypeError("a resident array cannot be iterated over; download it")

    def __repr__(self) -> str:
        shape = f"at most {self._room}" if self._count and self._count.value is None else self.shape
        where = f"on {self.engine}" if self._storage.region else "freed"
        return f"<ResidentArray of {self._dtype}, shape {shape}, {where}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a resident array belongs to its connection; download it, or use copy()")

    def __enter__(self) -> ResidentArray:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def free(self) -> None:
        """Frees the memory that it shares with its views, once no call uses it."""
        self._storage.region = None

    def __getitem__(self, index: int | slice) -> ResidentArray:
        shape = self.shape
        if not shape:
            raise IndexError("the array has no axis to index")
        if isinstance(index, slice):
            start, stop, step = index.indices(shape[0])
            if step != 1:
                raise invalid(f"the slice's step is {step}, but a resident array has no gaps")
            part = (max(stop - start, 0), *shape[1:])
        elif isinstance(index, int | np.integer) and not isinstance(index, bool):
            if not -shape[0] <= index < shape[0]:
                raise IndexError(f"index {index} is outside an axis of {shape[0]}")
            start, part = operator.index(index) % shape[0], shape[1:]
        else:
            raise invalid(
                f"the index is a {type(index).__name__}; give an integer or a slice of the first "
                "axis, or use gather or select"
            )
        offset = self._offset + start * math.prod(shape[1:]) * self.itemsize
        return ResidentArray(self._storage, offset, part, self._dtype)

    def __setitem__(self, index: int | slice, source: Any) -> None:
        target = self[index]
        if isinstance(source, ResidentArray):
            target._check_fits(source, "the source")
            target._copy_from(source)
        else:
            source = target._as_source(source)
            self._wait_for_chain()
            target._write(source)

    def reshape(self, *shape: int | Sequence[int]) -> ResidentArray:
        """A view with another shape, in which one size may be -1."""
        model: Any = np.broadcast_to(False, self.shape)  # which takes no memory
        try:
            room = model.reshape(*shape).shape
        except (TypeError, ValueError) as problem:
            raise invalid(str(problem)) from None
        return ResidentArray(self._storage, self._offset, room, self._dtype)

    def copy(self) -> ResidentArray:
        """Another resident array with the same contents."""
        twin = allocate(self._storage.connection, self.shape, self._dtype, self.engine)
        twin._copy_from(self)
        return twin

    def download(self, out: Array | None = None) -> Any:
        """Its contents as a NumPy array, or as a CPU tensor if the dtype is PyTorch's."""
        self._wait_for_chain()
        if out is None:
            out = arrays.empty(self.shape, self._dtype, None)
        else:
            self._check_out(out)
            outputs.mark_written(out)
            if outputs.has_gaps(out.dtype):
                outputs.deliver(out, self.download())
                return out
        region = self._region()
        address = region.address + self._offset
        transfer.read(self._storage.connection, self.engine, address, out)
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a resident array reaches NumPy only as a copy")
        return np.asarray(convert.to_numpy(self.download(), "the array"), dtype)

    def _region(self) -> native.Region:
        """The caller must hold the region for as long as it uses its address."""
        if region := self._storage.region:
            return region
        raise invalid("the resident array has been freed")

    def _wait_for_chain(self) -> None:
        if chain := self._storage.connection.this_thread.chain:
            chain.wait()

    def _check_fits(self, other: Array, name: str) -> None:
        same_dtype = arrays.dtype_name(other.dtype) == arrays.dtype_name(self._dtype)
        if not same_dtype or tuple(other.shape) != self.shape:
            raise invalid(
                f"{name} is {other.dtype} of shape {tuple(other.shape)}, "
                f"but the resident array is {self._dtype} of shape {self.shape}"
            )

    def _check_out(self, out: Array) -> None:
        outputs.check_writable(out)
        if not (isinstance(out, np.ndarray) or out.is_cpu) or not arrays.is_packed(out):
            raise invalid("out must be a packed, writable array on the host")
        self._check_fits(out, "out")

    def _as_source(self, x: Any) -> Array:
        """`x` with this array's shape, and the bits of its dtype."""
        if arrays.is_tensor(x) and x.dtype == self._dtype:
            x = convert.to_array(x, "the source")
        else:
            x = convert.to_dtype(x, self._dtype, "the source")
        try:
            is_numpy = isinstance(x, np.ndarray)
            return np.broadcast_to(x, self.shape) if is_numpy else x.broadcast_to(self.shape)
        except (ValueError, RuntimeError):
            raise invalid(
                f"the source has shape {tuple(x.shape)}, "
                f"which does not fit {self._dtype} of shape {self.shape}"
            ) from None

    def _write(self, source: Array) -> None:
        region = self._region()
        address = region.address + self._offset
        transfer.write(self._storage.connection, self.engine, address, source)

    def _copy_from(self, source: ResidentArray) -> None:
        with ResidentCall(self._storage.connection, source, Options(), [self, source]) as call:
            args = CopyArgs(length=self.nbytes)
            args.items, args.out_items = call.read(source), call.read(self)
            call.run(args)


def allocate(connection: Connection, shape: Any, dtype: Any, engine: str) -> ResidentArray:
    shape, dtype = numbers.shape_and_dtype(shape, dtype)
    if isinstance(dtype, np.dtype):
        shape, dtype = shape + dtype.shape, dtype.base
        if not dtype.isnative:
            raise invalid(f"the dtype is {dtype}; give one in this machine's byte order")
    if not numbers.choice(engine, "engine", ENGINES):
        engine = "cuda" if connection.has_gpu else "cpu"
    storage = _Storage(connection, math.prod(shape) * dtype.itemsize, engine)
    return ResidentArray(storage, 0, shape, dtype)


def upload(connection: Connection, x: Any, engine: str) -> ResidentArray:
    x = convert.to_array(x, "x")
    result = allocate(connection, tuple(x.shape), x.dtype, engine)
    result._write(x)
    return result


class ResidentCall(Step):
    """A call whose results are resident. Inputs on the host travel as in any call."""

    is_resident = True

    def __init__(
        self,
        connection: Connection,
        keys: Any,
        options: Options,
        residents: list[ResidentArray],
    ) -> None:
        self._engine = "cuda" if any(x.engine == "cuda" for x in residents) else "cpu"
        engine = options.engine or ENGINES.index(self._engine)
        super().__init__(connection, keys, options._replace(engine=engine))

    def operand(self, x: Any, name: str) -> Array:
        if isinstance(x, ResidentArray):
            if not x.ndim:
                raise invalid(f"{name} has no axis to work along")
            return x
        x = convert.operand(x, name)
        if not isinstance(x, np.ndarray) and x.is_cuda:
            raise invalid("a call cannot take both CUDA tensors and resident arrays")
        return x

    def parameter(self, x: Any, name: str) -> Array:
        return x if isinstance(x, ResidentArray) else super().parameter(x, name)

    def measure(self, x: Array, *alike: object) -> tuple[Shape, int | None]:
        count = x._count if isinstance(x, ResidentArray) and x.ndim == 1 else None
        if not count or count.value is not None or count.chain is not self.chain:
            return x.shape, None
        others = (y for y in alike if y is not None)
        if all(isinstance(y, ResidentArray) and (y._count, y.ndim) == (count, 1) for y in others):
            return x._room, self._use(count)
        return x.shape, None

    def read(self, x: Array) -> int:
        if not isinstance(x, ResidentArray):
            return super().read(x)
        if x._storage.connection is not self.connection:
            raise invalid("the resident array belongs to another client")
        region = x._region()
        self.held.append(region)
        return region.address + x._offset if math.prod(x._room) else EMPTY_ARRAY

    def read_rows(self, x: Array) -> tuple[int, int]:
        return self.read(x), 0

    def write(
        self, shape: Shape, dtype: DType, out: Array | None = None, over: int = 0
    ) -> tuple[Array, int]:
        if out is None:
            out = allocate(self.connection, shape, dtype, self._engine)
        elif not isinstance(out, ResidentArray):
            raise invalid(f"an input is resident, but out is a {type(out).__name__}")
        else:
            found = out._room if out._count and out._count in self._counts.values() else out.shape
            if arrays.dtype_name(out.dtype) != arrays.dtype_name(dtype) or found != tuple(shape):
                raise invalid(
                    f"out is {out.dtype} of shape {found}, "
                    f"but the result is {dtype} of shape {tuple(shape)}"
                )
        return out, self.read(out)

    def is_direct(self, out: Array) -> bool:
        return True

    def least_int64(self, x: Array) -> int:
        """A resident array is reduced in the daemon, which waits for the chain."""
        if not isinstance(x, ResidentArray):
            return super().least_int64(x)
        args = ReduceArgs(length=x.size, dtype=DTYPES.index("int64"))
        args.reduction = REDUCTIONS.index("min")
        with ResidentCall(self.connection, x, Options(), [x]) as call:
            args.values = call.read(x)
            least, args.out_values = call.write((), np.dtype(np.int64))
            call.run(args)
        return min(int(least.download()), 0)

    def write_count(self) -> int:
        if not self.chain:
            return super().write_count()
        return self._use(_Count(allocate(self.connection, (), np.int64, self._engine), self.chain))

    def reserve(self, length: int, dtype: DType) -> tuple[Array, int]:
        return self.write((length,), dtype)

    def cut(self, result: Array, count: int | None) -> Array:
        if count is None:
            return result
        if not self.chain:
            return result[: int(self._counts[count])]
        storage, offset = result._storage, result._offset
        return ResidentArray(storage, offset, result._room, result.dtype, self._counts[count])

    def _use(self, count: _Count) -> int:
        address = self.read(count.cell)
        self._counts[address] = count
        return address
