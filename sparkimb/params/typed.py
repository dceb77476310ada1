"""Typed `pyspark.ml` Params, from which each class gets its keyword-only constructor."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    NoReturn,
    Self,
    SupportsIndex,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
)

from pyspark.ml.param import Param, Params

from sparkimb.errors import SparkimbError, format_items
from sparkimb.params.coercion import coerce_type, describe_type
from sparkimb.params.docstrings import fill_docstring
from sparkimb.params.spellings import format_unknown_attribute, format_unknown_parameter

T = TypeVar("T")
P = TypeVar("P", bound=Params)
#: A phrase that completes "must be", and the test of a value.
Constraint = tuple[str, Callable[[Any], bool]]

AT_LEAST_ONE: Constraint = ("at least 1", lambda value: value >= 1)
FRACTION: Constraint = ("above 0 and at most 1", lambda value: 0 < value <= 1)


def _copy_containers(value: Any) -> Any:
    """Return `value` with new lists and dicts at every depth. Other objects are not copied."""
    if isinstance(value, list):
        return [_copy_containers(item) for item in value]
    if isinstance(value, dict):
        return {key: _copy_containers(item) for key, item in value.items()}
    return value


def _copy_declared_param(owner: type, name: str) -> Any:
    return copy.copy(getattr(owner, name))


class TypedParam(Param[T]):
    """A Param with a default. Its name and type come from the attribute that declares it."""

    annotation: Any

    def __init__(self, *, default: T, doc: str, constraint: Constraint | None = None) -> None:
        super().__init__(Params._dummy(), "", doc, self.validate)
        self.default = default
        self.constraint = constraint

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name
        (self.annotation,) = get_args(inspect.get_annotations(owner)[name])

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Pickle an instance's Param by reference to its declaration, which may hold a lambda."""
        if self.parent == "undefined":  # The declaration, which cloudpickle may copy by value.
            return super().__reduce_ex__(protocol)
        return _copy_declared_param, (self.owner, self.name), {"parent": self.parent}

    def validate(self, value: Any) -> T:
        try:
            value = coerce_type(value, self.annotation)
        except (TypeError, ValueError):
            raise SparkimbError(
                f"{self.name} must be {describe_type(self.annotation)}, not {value!r}."
            ) from None
        if self.constraint and value is not None and not self.constraint[1](value):
            raise SparkimbError(f"{self.name} must be {self.constraint[0]}, not {value!r}.")
        return _copy_containers(value)

    if TYPE_CHECKING:  # Tells type checkers that the constructor takes a T.

        def __get__(self, instance: object, owner: type) -> Self: ...
        def __set__(self, instance: object, value: T) -> None: ...


class ColumnListParam(TypedParam[T]):
    """A list of column names, which also takes a single name."""

    def validate(self, value: Any) -> T:
        return super().validate([value] if isinstance(value, str) else value)

    if TYPE_CHECKING:

        def __set__(self, instance: object, value: T | Sequence[str]) -> None: ...


def _copy_stages(value: Any, extra: dict[Param[Any], Any] | None) -> Any:
    if isinstance(value, list):
        return [_copy_stages(item, extra) for item in value]
    return value.copy(extra) if isinstance(value, Params) else value


@dataclass_transform(
    kw_only_default=True, eq_default=False, field_specifiers=(TypedParam, ColumnListParam)
)
class TypedParams(Params):
    """Takes each of its `TypedParam`s as a keyword, or by assignment to its attribute.

    The line `{parameters}` in a subclass's docstring becomes a numpydoc Parameters section.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        described = [
            (
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=_copy_containers(param.default),
                    annotation=param.annotation,
                ),
                param.doc,
            )
            for name, param in cls.get_typed_params().items()
        ]
        signature = inspect.Signature([parameter for parameter, _ in described])
        cls.__signature__ = signature  # type: ignore[attr-defined]
        if cls.__doc__ and "{parameters}" in cls.__doc__:
            docstring = inspect.cleandoc(cls.__doc__)
            section = docstring.replace("{parameters}", "Parameters\n----------\n{parameters}")
            cls.__doc__ = fill_docstring(section, "{parameters}", described)

    def __init__(self, *positional: object, **values: Any) -> None:
        if positional:
            raise TypeError(
                f"{type(self).__name__} takes keywords only: "
                f"{format_items(self.get_typed_params(), max_items=50)}."
            )
        super().__init__()
        for name, param in self.get_typed_params().items():
            self._defaultParamMap[self.getParam(name)] = _copy_containers(param.default)
        self.setParams(**values)

    if not TYPE_CHECKING:  # Visible, these would make type checkers accept any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            params = self.get_typed_params() if name.startswith(("set", "get")) else ()
            raise AttributeError(format_unknown_attribute(type(self).__name__, name, params))

        def __setattr__(self, name: str, value: Any) -> None:
            # Params.__init__ assigns each instance its own copy of every Param.
            is_own_param = (
                isinstance(value, Param) and value.name == name and value.parent == self.uid
            )
            if isinstance(getattr(type(self), name, None), TypedParam) and not is_own_param:
                self._set(**{name: value})
            else:
                super().__setattr__(name, value)

    @classmethod
    def get_typed_params(cls) -> dict[str, TypedParam[Any]]:
        """Return every parameter by name, those of base classes first."""
        return {
            name: getattr(cls, name)
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            if isinstance(member, TypedParam)
        }

    def setParams(self, **values: Any) -> Self:
        """Set parameters in place. If any value is invalid, none changes."""
        params = self.get_typed_params()
        for name in values:
            if name not in params:
                raise TypeError(format_unknown_parameter(type(self).__name__, name, params))
        self._paramMap |= {
            self.getParam(name): params[name].validate(value) for name, value in values.items()
        }
        return self

    def get_value(self, param: TypedParam[T]) -> T:
        """Return the value that is set for `param`, or else its default."""
        own_param = self.getParam(param.name)
        default: T = self._defaultParamMap.get(own_param, param.default)
        return cast(T, self._paramMap.get(own_param, default))

    def _set(self, **values: Any) -> Self:
        # A parameter grid sets values here, and the inherited method does not validate None.
        return TypedParams.setParams(self, **values)

    def _copyValues(self, to: P, extra: dict[Param[Any], Any] | None = None) -> P:
        # The inherited method shares each default value between the two objects.
        super()._copyValues(to, extra)
        to._defaultParamMap = _copy_containers(to._defaultParamMap)
        return to

    def copy(self, extra: dict[Param[Any], Any] | None = None) -> Self:
        """Return a copy with the `extra` values, which also apply to stages among its values."""
        copied = super().copy(extra)
        copied._paramMap = {p: _copy_stages(value, extra) for p, value in copied._paramMap.items()}
        return copied

    def __repr__(self) -> str:
        arguments = ", ".join(f"{param.name}={value!r}" for param, value in self._paramMap.items())
        return f"{type(self).__name__}({arguments})"
