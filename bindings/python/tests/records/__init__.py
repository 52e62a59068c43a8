"""One record for each built operator, by family. `harness/record.py` says how to write one."""

import importlib
import pkgutil

from harness.record import RECORDS

for family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{family.name}")

CALLS = [call for calls in RECORDS.values() for call in calls]
