"""What a primitive declares about its use of memory, so that no pass needs a list of primitives.

Each trait permits an optimisation, or else is implied by the primitive's family. So a primitive
that declares nothing is compiled correctly, if not at its best.
"""

import enum


class Trait(enum.Flag):
    NONE = 0
    # The result may share the memory of the first operand.
    VIEW = enum.auto()
    # The result is a view that never copies, so it borrows its operand's reference count.
    BORROWS = enum.auto()
    # The call reads every element of its first operand. Reverse mode may then keep no shadow for
    # that operand, so a view with this trait needs a `transpose` rule.
    WHOLE = enum.auto()
    # The result is a view in which no two elements share an address.
    DISTINCT = enum.auto()
    # A view that fusion sees through, by the primitive's `source_axis`.
    MOVES_AXES = enum.auto()
    # A view whose result is dense in C order if its operand is.
    KEEPS_DENSE = enum.auto()
    # The result is a new buffer or list.
    ALLOCATES = enum.auto()
    # The result is a dense value that nothing else refers to, so it can become a buffer.
    OWNS_RESULT = enum.auto()
    # The call keeps no reference to an operand once it has run.
    TRANSIENT = enum.auto()
    # The call gives the same for an array and its copy: it depends on no stride or address.
    LAYOUT_BLIND = enum.auto()
    # If all extents are constants, the call is safe on any operands and may run ahead of checks.
    TOTAL = enum.auto()
    # The `jvp` rule holds for complex operands too, as that of a linear primitive always does.
    COMPLEX_JVP = enum.auto()
