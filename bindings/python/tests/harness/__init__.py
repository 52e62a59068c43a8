"""The machinery behind the operator tests. Records import what they declare with from here."""

from .inputs import array, distinct, floats, ints, nonzero, positive
from .record import call, record

__all__ = ["array", "call", "distinct", "floats", "ints", "nonzero", "positive", "record"]
