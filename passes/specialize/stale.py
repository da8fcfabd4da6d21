"""Lets an attempt that has gone stale carry on, so that it learns all that it can.

A list or an object that was made before its site was known to change is replaced, wherever it is
used, by one in the form that the next attempt will give it. See Note [Specialisation].
"""

from anfir.library.abstract.staging import Facts
from anfir.library.abstract.values import Cell, Method, Record, Value
from anfir.library.emit import fields, lists
from anfir.library.python import dicts


def refreshed(value: Value, facts: Facts) -> Value:
    if isinstance(value, Record) and value.form is Method:
        function, receiver = value.items
        return Record(Method, (function, refreshed(receiver, facts)))
    if not (isinstance(value, Record) and len(value.sites) == 1):
        return value
    (site,) = value.sites
    if site in facts.shared:  # the next attempt gives each call a site of its own
        return value
    if value.form is list:
        return lists.list_at(site, value.items, value.handle) if site in facts.growing else value
    if not isinstance(value.detail, tuple):
        return value
    parts = dict(zip(value.keys, value.items, strict=True))
    if value.form is dict and site in facts.growing:
        plain = {key: item for key, item in parts.items() if not isinstance(item, Cell)}
        return dicts.dict_at(site, plain, value.handle)
    keys = (*parts, *facts.added.get(site, ()))
    if all(isinstance(parts.get(key), Cell) or (site, key) not in facts.changing for key in keys):
        return value
    return fields.make_record(value.form, parts, site, value.handle)
