"""How results look in Jupyter, and their plots. Nothing is imported for that until it is asked for."""

from typing import Any, ClassVar

from solvers.lazy import loaded


class Displayed:
    """A result whose `view` is "module:name", with `name_html(result)` and `draw_name(result, ax)` there."""

    _view: ClassVar[str]

    def __init_subclass__(cls, view: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._view = view or cls._view

    def _repr_html_(self) -> str:
        return loaded(f"{self._view}_html")(self)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw on these Matplotlib axes, or in a new figure, and return the axes."""
        from solvers.display.drawing import new_axes

        ax = new_axes() if ax is None else ax
        loaded(self._view.replace(":", ":draw_"))(self, ax, **options)
        return ax
