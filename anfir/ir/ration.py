"""A limit on the number of rewrites, with which `anfir bisect` finds the one at fault."""

import threading
from typing import NamedTuple

from anfir.ir.nodes import Node


class Rewrite(NamedTuple):
    rule: str
    old: Node
    new: Node


class _Ration(threading.local):
    limit: int | None = None
    made: list[Rewrite]

    def start(self, limit: int | None) -> None:
        self.limit, self.made = limit, []

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and len(self.made) >= self.limit

    def spend(self, rule: str, old: Node, new: Node) -> None:
        if self.limit is not None:
            self.made.append(Rewrite(rule, old, new))


ration = _Ration()
