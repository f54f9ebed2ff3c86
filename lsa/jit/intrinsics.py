"""The LLVM implementations of `primitives`, which documents each of them."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from lsa.jit.primitives import VECTOR_WIDTH

intrinsic: Any = extending.intrinsic  # Callers omit the first parameter, which its hints require.
_INT8, _INT32, _INT64 = map(ir.IntType, (8, 32, 64))
# Byte offsets of `data`, `dimensions` and `strides` in numpy's PyArrayObject, part of its C ABI.
_ARRAY_FIELD_OFFSETS = [object.__basicsize__ + offset for offset in (0, 16, 24)]


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, VECTOR_WIDTH))


def emit_load(context: Any, builder: Any, address: Any, offset: int, value_type: Any) -> Any:
    """Emit a load from `offset` bytes after the integer `address`."""
    pointer_type = context.get_value_type(value_type).as_pointer()
    return builder.load(builder.inttoptr(builder.add(address, _INT64(offset)), pointer_type))


def emit_array(context: Any, builder: Any, address: Any, array_type: Any) -> Any:
    """Emit a view of the ndarray object at the integer `address`."""
    data, *pointers = (
        emit_load(context, builder, address, offset, types.intp) for offset in _ARRAY_FIELD_OFFSETS
    )
    shape, strides = (
        [emit_load(context, builder, start, 8 * i, types.intp) for i in range(array_type.ndim)]
        for start in pointers
    )
    view = context.make_array(array_type)(context, builder)
    itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    data = builder.inttoptr(data, view.data.type)
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return view._getvalue()


def _compute_address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


@intrinsic
def make_zeros(typing_context: Any, array: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Vector(array.dtype)(array), generate_code


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_compute_address(context, builder, signature, args, vector), align=1)

    return Vector(array.dtype)(array, offset), generate_code


@intrinsic
def load_scalar(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.get_value_type(signature.return_type)
        return builder.load(_compute_address(context, builder, signature, args, scalar))

    return array.dtype(array, offset), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(
            args[2], _compute_address(context, builder, signature, args, args[2].type), align=1
        )

    return types.void(array, offset, Vector(array.dtype)), generate_code


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _compute_address(context, builder, signature, args, _INT8)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(hint, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, offset), generate_code


@intrinsic
def add_scaled(typing_context: Any, total: Any, factor: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        undefined = ir.Constant(args[0].type, ir.Undefined)
        first_lane = builder.insert_element(undefined, args[1], _INT32(0))
        broadcast = builder.shuffle_vector(
            first_lane, undefined, ir.Constant(ir.VectorType(_INT32, VECTOR_WIDTH), None)
        )
        product = builder.fmul(broadcast, args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return total(total, total.dtype, total), generate_code


@intrinsic
def add_product(typing_context: Any, total: Any, left: Any, right: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = ["reassoc", "contract"]
        return builder.fadd(args[0], builder.fmul(args[1], args[2], flags=flags), flags=flags)

    return total(total, total, total), generate_code


@intrinsic
def compute_integer_dot(typing_context: Any, codes: Any, offset: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, half = (ir.VectorType(_INT32, n) for n in (VECTOR_WIDTH, VECTOR_WIDTH // 2))
        right = context.make_array(vector)(context, builder, args[2])
        starts = _compute_address(context, builder, signature, args, _INT8), right.data
        total = cgutils.alloca_once_value(builder, half(None))
        limits = _INT64(0), right.nitems, _INT64(VECTOR_WIDTH)
        with cgutils.for_range_slice(builder, *limits) as (index, _):
            factors = []
            for start, element in zip(starts, (_INT8, ir.IntType(16)), strict=True):
                pointer_type = ir.VectorType(element, VECTOR_WIDTH).as_pointer()
                pointer = builder.bitcast(builder.gep(start, [index]), pointer_type)
                factors.append(builder.sext(builder.load(pointer, align=1), wide))
            products = builder.mul(*factors)
            # LLVM recognizes the sum of adjacent products as one instruction (pmaddwd on x86).
            lanes = (half(list(range(first, VECTOR_WIDTH, 2))) for first in (0, 1))
            sums = builder.add(*(builder.shuffle_vector(products, products, n) for n in lanes))
            builder.store(builder.add(builder.load(total), sums), total)
        name, function_type = (
            f"llvm.vector.reduce.add.v{half.count}i32",
            ir.FunctionType(_INT32, [half]),
        )
        add_lanes = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(add_lanes, [builder.load(total)])

    return types.int32(codes, types.intp, vector), generate_code


@intrinsic
def load_uint64(typing_context: Any, data: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_compute_address(context, builder, signature, args, _INT64), align=1)

    return types.uint64(data, types.intp), generate_code


@intrinsic
def load_nonzero_mask(typing_context: Any, data: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_INT8, 64)
        values = builder.load(_compute_address(context, builder, signature, args, vector), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", values, vector(None)), _INT64)

    return types.uint64(data, types.intp), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.uint64(types.uint64), generate_code


@intrinsic
def multiply_and_fold(typing_context: Any, left: Any, right: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in args))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _INT64)

    return types.uint64(types.uint64, types.uint64), generate_code


@intrinsic
def get_array(typing_context: Any, address: Any, like: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_array(context, builder, args[0], signature.return_type)

    return like.copy(readonly=False)(types.intp, like), generate_code


@intrinsic
def load_byte(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_load(context, builder, args[0], 0, types.uint8)

    return types.uint8(types.intp), generate_code


@intrinsic
def call_function(typing_context: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(_INT64, [_INT64] * 3)
        return builder.call(builder.inttoptr(args[0], function_type.as_pointer()), args[1:])

    return types.int64(*[types.int64] * 4), generate_code
