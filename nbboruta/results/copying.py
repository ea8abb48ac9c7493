"""Defensive copies, so that changing what a result returns does not change the result."""

from copy import deepcopy

import numpy as np
import pandas as pd


class CopiedField[T]:
    """A required dataclass field whose every read returns a copy."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:  # tells `dataclass` that the field has no default
            raise AttributeError(self._name)
        return vars(instance)[self._name].copy()

    def __set__(self, instance: object, value: T) -> None:
        vars(instance)[self._name] = value


def copy_option_value[T](value: T) -> T:
    """Copy a container. The user's models, splitters and functions keep their identity."""
    is_container = isinstance(value, dict | list | np.ndarray | pd.Series | pd.DataFrame)
    return deepcopy(value) if is_container else value
