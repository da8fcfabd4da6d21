"""The primitives for which native code calls NumPy, unless a conditional lowering applies."""

from anfir import ops
from anfir.backends.native.operations.table import through_numpy
from anfir.ops import (
    PRIMITIVES,
    bands,
    determinants,
    gaps,
    matrix_exponential,
    phases,
    solving,
    stacks,
)
from anfir.ops.dropped import dropped
from anfir.ops.filters import convolve, deconvolve
from anfir.ops.interpolation import interpolated
from anfir.ops.matrix_logarithm import logm_derivative
from anfir.ops.matrix_products import matmul_stacks
from anfir.ops.resampling import spline_at, spline_filter, spline_spread
from anfir.ops.selected_eigenpairs import solve_outside
from anfir.ops.splitting import aligned, split_apart
from anfir.ops.sylvester import sylvester

# The pass `fuse` moves the calls on large arrays into kernels. These entries are for the rest.
through_numpy(ops.Elementwise, ops.Reduction, ops.iota, ops.store, ops.roll)
# Python's own objects and arithmetic.
through_numpy(ops.python, ops.print_, ops.raise_, ops.retry, ops.round_decimal)
# LAPACK and FFTs, and what their derivatives are written in.
through_numpy(ops.linear_solve, solving.solve_by, solving.solve_fails, ops.pseudo_inverse)
through_numpy(ops.decompose, ops.lapack_fails, PRIMITIVES["lapack_rejects"])
through_numpy(determinants.determinant, determinants.scipy_determinant, determinants.cofactors)
through_numpy(matrix_exponential.expm_derivative, ops.fft, ops.fourier, dropped)
through_numpy(bands.band_times, bands.band_outer, bands.band_solve, bands.band_solve_fails)
through_numpy(logm_derivative, solve_outside, sylvester, aligned, split_apart)
through_numpy(phases.over_anchors, phases.if_anchored, phases.spin, phases.net_spin)
through_numpy(gaps.are_distinct, gaps.gap_noise, gaps.over_gaps, stacks.provided)
through_numpy(stacks.main_diagonal, stacks.as_every_row, stacks.weigh_triangles)
through_numpy(stacks.completion, stacks.leading_columns, ops.matmul, ops.matmul_add, matmul_stacks)
# The derivatives of SciPy's filters.
through_numpy(convolve, deconvolve, spline_at, spline_spread, spline_filter)
# Only NumPy knows how it will order ties, and search a table that is out of order.
through_numpy(interpolated, ops.sort, ops.argsort, ops.permute, ops.argmax, ops.argmin)
