"""What a back end notes on its own copy of a graph. No pass ever sees these attrs."""

from anfir.ir.attributes import Attribute, Flag

# The loop runs so many trips at once. Its one result counts those that it completed: it gives up
# where a check would fail.
LANES = Attribute("lanes", int, lambda node: False)
# In a loop that runs in lanes: each lane of this inner loop is so many trips behind the last.
SKEW = Attribute("skew", int, lambda node: False)
# The call must round as the C library does, since the program compares its result with another's.
AS_LIBRARY = Flag("as_library", lambda node: False)
# The buffer has constant extents, is small, and does not outlive its graph.
SCRATCH = Flag("scratch", lambda node: False)
# `overlaps` may say yes wherever the two ranges of addresses meet.
ROUGH = Flag("rough", lambda node: False)
# So many operands after the first are arrays that must be put back if a parallel call fails.
RESTORES = Attribute("restores", int, lambda node: False)
# A parallel call can only run out of memory. It then raises, since nothing was saved to put back.
RUNS_ONCE = Flag("runs_once", lambda node: False)
# The loop only arranges the stages of another, and gets no plan of its own.
OURS = Flag("ours", lambda node: False)
# The product's first operand has more axes: so many number its rows, and the rest its columns.
ROW_AXES = Attribute("row_axes", int, lambda node: False)
