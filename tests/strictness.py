"""In the tests every function is compiled as with `strict=True`, unless Python is allowed.

Otherwise a test of native code would still pass once its subject had fallen back to Python. This
also covers the functions that transforms make, and those that a module makes as it is imported.
"""

import contextlib
import functools
import warnings
from unittest import mock

import attrs

import anfir
from anfir.api.functions import CompiledFunction

_AS_SHIPPED = CompiledFunction.__init__


def make_strict_the_default():
    @functools.wraps(_AS_SHIPPED)
    def strict(self, function, options):
        _AS_SHIPPED(self, function, attrs.evolve(options, is_strict=True))

    CompiledFunction.__init__ = strict


@contextlib.contextmanager
def python_allowed():
    """The functions that are made within it have only the options that they are given."""
    with (
        mock.patch.object(CompiledFunction, "__init__", _AS_SHIPPED),
        warnings.catch_warnings(action="ignore", category=anfir.FallbackWarning),
    ):
        yield
