"""What a primitive declares about its use of memory, so that no pass needs a list of primitives.

Each trait permits an optimisation, or else is implied by the primitive's family. So a primitive
that declares nothing is compiled correctly, if not at its best.
"""

import enum


class Trait(enum.Flag):
    NONE = 0
    # The result may share the memory of the first operand.
    VIEW = enum.auto()
    # A view that never copies, so it lives on its operand's reference count.
    BORROWS = enum.auto()
    # It reaches every element of its first operand. A gradient needs no shadow for that.
    WHOLE = enum.auto()
    # A view that shows no element in two places.
    DISTINCT = enum.auto()
    # A view that fusion sees through, by the primitive's `source_axis`.
    MOVES_AXES = enum.auto()
    # A view whose result is dense in C order if its operand is.
    KEEPS_DENSE = enum.auto()
    # The result is a new buffer or list.
    ALLOCATES = enum.auto()
    # The result is a dense value that nothing else refers to, so it can become a buffer.
    OWNS_RESULT = enum.auto()
    # It keeps no reference to an operand once it has run.
    TRANSIENT = enum.auto()
    # It cannot tell an array from a copy of it: it looks at no stride and no address.
    LAYOUT_BLIND = enum.auto()
    # Where all extents are constants it is safe on any operands, so it may run ahead of checks.
    TOTAL = enum.auto()
    # Its jvp holds for complex operands too. That of a linear primitive always does.
    COMPLEX_JVP = enum.auto()
