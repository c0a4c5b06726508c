"""A SIMD vector type for kernels: one float32 per lane, with `+`, `-` and `*`.

LLVM would also vectorize a plain loop over the lanes, but only after runtime alias checks, which cost more
than a loop this short. It splits these vectors into the registers that the processor has.
"""

import operator
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from evolith.arrays import Singles

LANES = 64

_IR_VECTOR_TYPE = ir.VectorType(ir.FloatType(), LANES)

if TYPE_CHECKING:
    Vector = NDArray[Any]

    def load_row(array: Singles, row: int) -> Vector:
        """Load `row` of the contiguous [row, lane] `array`."""

    def load_window(array: Singles, start: int) -> Vector:
        """Load consecutive elements of the contiguous 1-D `array`, from the index `start`."""

    def store_row(array: Singles, row: int, vector: Vector) -> None:
        """Store `vector` in `row` of the contiguous [row, lane] `array`."""

    def splat(value: float) -> Vector:
        """Broadcast `value` to every lane."""

else:

    class _VectorType(types.Type):
        def __init__(self) -> None:
            super().__init__("Lanes")

    _VECTOR = _VectorType()

    @register_model(_VectorType)
    class _VectorModel(models.PrimitiveModel):
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, _IR_VECTOR_TYPE)

    def _emit_row_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.gep(builder.bitcast(data, _IR_VECTOR_TYPE.as_pointer()), [arguments[1]])

    @intrinsic
    def load_row(_typing: Any, array: Any, row: Any) -> Any:
        """Load `row` of the contiguous [row, lane] `array`."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_emit_row_address(context, builder, signature, arguments), align=4)

        return _VECTOR(types.float32[:, ::1], types.int64), emit

    @intrinsic
    def load_window(_typing: Any, array: Any, start: Any) -> Any:
        """Load consecutive elements of the contiguous 1-D `array`, from the index `start`."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
            return builder.load(
                builder.bitcast(builder.gep(data, [arguments[1]]), _IR_VECTOR_TYPE.as_pointer()), align=4
            )

        return _VECTOR(types.float32[::1], types.int64), emit

    @intrinsic
    def store_row(_typing: Any, array: Any, row: Any, vector: Any) -> Any:
        """Store `vector` in `row` of the contiguous [row, lane] `array`."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            builder.store(arguments[2], _emit_row_address(context, builder, signature, arguments), align=4)
            return context.get_dummy_value()

        return types.none(types.float32[:, ::1], types.int64, _VECTOR), emit

    @intrinsic
    def splat(_typing: Any, value: Any) -> Any:
        """Broadcast `value` to every lane."""

        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            first = builder.insert_element(_IR_VECTOR_TYPE(None), arguments[0], ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        return _VECTOR(types.float32), emit

    def _define_operator(operation: Any, instruction: str) -> None:
        @intrinsic
        def apply_instruction(_typing: Any, left: Any, right: Any) -> Any:
            return _VECTOR(_VECTOR, _VECTOR), lambda _, builder, __, pair: getattr(builder, instruction)(
                *pair
            )

        def apply_to_vectors(left: Any, right: Any) -> Any:
            return apply_instruction(left, right)

        @overload(operation)
        def _(left: Any, right: Any) -> Any:
            return apply_to_vectors if left == right == _VECTOR else None

    _define_operator(operator.add, "fadd")
    _define_operator(operator.sub, "fsub")
    _define_operator(operator.mul, "fmul")
