"""Reducing the fixed cost of each task in a Python worker."""

import gc
import sys

_frozen_module_count = 0


def freeze_imports() -> None:
    """Exclude the loaded modules from Spark's garbage collection after each task, to save 50 ms.

    Live objects are frozen only after a new import. Otherwise each task could leak its reference
    cycles permanently.
    """
    global _frozen_module_count
    if len(sys.modules) > _frozen_module_count:
        _frozen_module_count = len(sys.modules)
        gc.freeze()
