"""Facts about a typed graph, which passes and back ends share. Nothing here edits a graph."""
