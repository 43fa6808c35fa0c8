"""The functions that generated source calls. They take arrays as flat and C-contiguous, and check no bounds."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from equilib.kernels.lanes import INTEGER, OPERATIONS, Lanes

LANE = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Lanes{width}")


register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


@cache
def vocabulary(width: int) -> dict[str, Any]:
    """By name, the functions on `width` samples at once."""
    lanes = LanesType(width)
    giving = {f"op_{name}": partial(_arithmetic, operation) for name, operation in OPERATIONS.items()}
    giving |= {emit.__name__[1:]: partial(emit, lanes.vector) for emit in (_number, _same, _load, _draw)}
    return {
        **{name: _intrinsic(emit, lanes) for name, emit in giving.items()},
        "store": _intrinsic(_store, types.none),
        "tally": _intrinsic(_tally, types.none),
        "integer": _intrinsic(_entry, types.int64),
    }


def _intrinsic(emit: Callable[..., Any], returns: Any) -> Any:
    """`emit` receives a builder and the arguments, with each array as a pointer to its data."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        args = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
        ]
        result = emit(builder, *args)
        return context.get_dummy_value() if result is None else result

    def typed(_: Any, *args: Any) -> Any:
        return returns(types.StarArgTuple.from_types([types.unliteral(arg) for arg in args])), generate

    return intrinsic(typed)


def _arithmetic(operation: Callable[..., Lanes], builder: Any, *values: Any) -> Any:
    return operation(*(Lanes(builder, value) for value in values)).value


def _entry(builder: Any, array: Any, place: Any) -> Any:
    return builder.load(builder.gep(array, [place]))


def _number(vector: Any, builder: Any, number: Any) -> Any:
    first = builder.insert_element(vector(None), number, LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(LANE, vector.count)(None))


def _same(vector: Any, builder: Any, array: Any, place: Any) -> Any:
    """One entry of an array, in every lane."""
    return _number(vector, builder, _entry(builder, array, place))


def _slot(vector: Any, builder: Any, scratch: Any, place: Any) -> Any:
    return builder.gep(builder.bitcast(scratch, vector.as_pointer()), [place], source_etype=vector)


def _load(vector: Any, builder: Any, scratch: Any, place: Any) -> Any:
    return builder.load(_slot(vector, builder, scratch, place), align=8, typ=vector)


def _store(builder: Any, scratch: Any, place: Any, value: Any) -> None:
    builder.store(value, _slot(value.type, builder, scratch, place), align=8)


def _draw(vector: Any, builder: Any, draws: Any, place: Any, stride: Any, left: Any) -> Any:
    """One column of successive rows. If too few rows are `left`, the last one repeats."""
    result = cgutils.alloca_once(builder, vector)

    def fill(row_of: Callable[[Any], Any]) -> None:
        value = vector(None)
        for lane in range(vector.count):
            entry = _entry(builder, draws, builder.add(place, builder.mul(row_of(INTEGER(lane)), stride)))
            value = builder.insert_element(value, entry, LANE(lane))
        builder.store(value, result)

    last = builder.sub(left, INTEGER(1))
    with builder.if_else(builder.icmp_signed(">=", left, INTEGER(vector.count)), likely=True) as (full, short):
        with full:
            fill(lambda lane: lane)
        with short:
            fill(lambda lane: builder.select(builder.icmp_signed("<", lane, last), lane, last))
    return builder.load(result)


def _tally(builder: Any, totals: Any, place: Any, entries: Any, value: Any, left: Any) -> None:
    """Add the lanes that hold samples to the sum, and their squares to the sum of squares."""
    vector = value.type
    order = Lanes(builder, vector([float(lane) for lane in range(vector.count)]))
    live = order < Lanes(builder, _number(vector, builder, builder.sitofp(left, vector.element)))
    kept = live.choose(Lanes(builder, value), 0.0)
    for part, position in ((kept, place), (kept * kept, builder.add(place, entries))):
        total = builder.gep(totals, [position])
        builder.store(builder.fadd(builder.load(total), _across(builder, part.value)), total)


def _across(builder: Any, value: Any) -> Any:
    """The sum of the lanes, by halving."""
    while half := value.type.count // 2:
        masks = (ir.VectorType(LANE, half)(list(range(start, start + half))) for start in (0, half))
        value = builder.fadd(*(builder.shuffle_vector(value, value, mask) for mask in masks))
    return builder.extract_element(value, LANE(0))
