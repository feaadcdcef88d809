"""Exact nearest-neighbor search under the Ls distance, reading about one byte per value.

For non-negative values, each term |t - q| / (1 + t + q) of Ls equals tanh(d / 2), where
d = |ln(t + 1/2) - ln(q + 1/2)|. Values lie in 0..1, so d is at most ln 3; tanh is concave, so the
term is at least d / (2 ln 3). A vector's *code* holds those logarithms quantized to bytes. The L1
distance of two codes, minus their quantization errors, is therefore a lower bound on Ls, and the
exact distance is computed only for the few vectors that the bound does not exclude.
"""

import heapq
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

from descriptors.vectors import FIXED_POINT_SCALE

LS, L1, L2 = range(3)

_LANE_COUNT = 16
_MAX_CODE = 255
_LOG_TABLE = (
    np.log1p(2 * np.arange(FIXED_POINT_SCALE + 1) / FIXED_POINT_SCALE) / np.log(3) * _MAX_CODE
)
_CODE_TABLE = np.rint(_LOG_TABLE).astype(np.uint8)
_ERROR_TABLE = np.abs(_LOG_TABLE - _CODE_TABLE).astype(np.float32)


def encode_vectors(vectors: NDArray[np.int16]) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """Return the codes of (N, D) fixed-point vectors, and a bound on each code's L1 error."""
    codes = np.pad(_CODE_TABLE[vectors], ((0, 0), (0, -vectors.shape[1] % _LANE_COUNT)))
    # Adding 1 covers floating-point rounding, here and in `compute_distance`.
    return codes, np.ceil(_ERROR_TABLE[vectors].sum(axis=1) + 1).astype(np.uint16)


@njit(nogil=True, cache=True, fastmath={"reassoc"}, error_model="numpy")
def compute_distance(a: NDArray[np.int16], b: NDArray[np.int16], metric: int) -> float:
    """Compute Ls, L1 or L2 (Eq. 38, 36 or 37 of the CMED paper) of two fixed-point vectors."""
    total = np.float32(0)
    if metric == LS:
        for i in range(len(a)):
            t, q = np.float32(a[i]), np.float32(b[i])
            total += abs(t - q) / (np.float32(FIXED_POINT_SCALE) + t + q)
        return float(total)
    if metric == L1:
        for i in range(len(a)):
            total += abs(np.float32(a[i]) - np.float32(b[i]))
        return float(total) / FIXED_POINT_SCALE
    for i in range(len(a)):
        difference = np.float32(a[i]) - np.float32(b[i])
        total += difference * difference
    return float(np.sqrt(total)) / FIXED_POINT_SCALE


@njit(nogil=True, cache=True)
def scan_vectors(
    query: NDArray[np.int16],
    query_code: NDArray[np.uint8],
    query_error_bound: int,
    vectors: NDArray[np.int16],
    codes: NDArray[np.uint8],
    error_bounds: NDArray[np.uint16],
    mask: NDArray[np.bool_],
    count: int,
    metric: int,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return row ids and distances that include the `count` nearest in `mask`, and all ties."""
    row_ids, distances = np.empty(len(mask), np.int64), np.empty(len(mask))
    result_count = 0
    heap = [-np.inf for _ in range(count)]  # Distances are negated, so the largest is on top.
    threshold = np.inf
    code_size = len(query_code)
    for row_id in range(len(mask)):
        if not mask[row_id]:
            continue
        if metric == LS:
            lower_bound = -query_error_bound - error_bounds[row_id]
            for start in range(0, code_size, _LANE_COUNT):
                offset = row_id * code_size + start
                lower_bound += _sum_absolute_differences(codes, offset, query_code, start)
            if lower_bound > threshold * (2 * _MAX_CODE):
                continue
        distance = compute_distance(query, vectors[row_id], metric)
        if distance <= threshold:
            row_ids[result_count], distances[result_count] = row_id, distance
            result_count += 1
            heapq.heapreplace(heap, -distance)
            threshold = -heap[0]
    return row_ids[:result_count], distances[:result_count]


@intrinsic
def _sum_absolute_differences(_: Any, a: Any, a_start: Any, b: Any, b_start: Any) -> Any:
    """Sum |a - b| over `_LANE_COUNT` bytes of two contiguous arrays.

    numba widens bytes to 64 bits, so LLVM does not recognize that this is one instruction on x86
    (psadbw) and two on ARM. Written as explicit vector operations, it compiles well on any target.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        byte_vector = ir.VectorType(ir.IntType(8), _LANE_COUNT)
        int32_vector = ir.VectorType(int32, _LANE_COUNT)

        def load_lanes(argument_index: int) -> Any:
            array_type = context.make_array(signature.args[argument_index])
            data = array_type(context, builder, arguments[argument_index]).data
            address = builder.gep(data, [arguments[argument_index + 1]])
            lanes = builder.load(builder.bitcast(address, byte_vector.as_pointer()), align=1)
            return builder.zext(lanes, int32_vector)

        def call_intrinsic(name: str, return_type: Any, *values: Any) -> Any:
            function_type = ir.FunctionType(return_type, [value.type for value in values])
            full_name = f"llvm.{name}.v{_LANE_COUNT}i32"
            function = get_or_insert_function(builder.module, function_type, full_name)
            return builder.call(function, values)

        differences = builder.sub(load_lanes(0), load_lanes(2))
        magnitudes = call_intrinsic("abs", int32_vector, differences, ir.IntType(1)(0))
        return call_intrinsic("vector.reduce.add", int32, magnitudes)

    return types.int32(a, types.intp, b, types.intp), generate_code
