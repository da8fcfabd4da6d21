"""What `vmap` and `shard` expand to."""

from anfir.passes.mapping.items import map_items
from anfir.passes.mapping.parts import map_parts

__all__ = ["map_items", "map_parts"]
