"""A base class for immutable data. Importing `dataclasses` or `typing` would slow every guard call."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import Self, dataclass_transform

    @dataclass_transform(frozen_default=True, eq_default=False)
    class _Base:
        """Makes type checkers derive each subclass's constructor from its annotations."""

else:
    _Base = object


class FrozenRecord(_Base):
    """A subclass declares its fields and their defaults as a dataclass does. Instances compare by identity."""

    def __init__(self, *values: Any, **fields: Any) -> None:
        vars(self).update(zip(getattr(type(self), "__annotations__", ()), values), **fields)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"can't set {name}: {type(self).__name__} is frozen")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied. Cached properties are not copied."""
        return type(self)(**{name: getattr(self, name) for name in type(self).__annotations__} | changes)
