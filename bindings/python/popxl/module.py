from typing import Any

__all__ = ["Module"]


class Module:
    """A piece of a program. Define `build`, then call the instance to inline it or give it to `Ir.create_graph`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.build(*args, **kwargs)

    def build(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"Your popxl.Module must implement the `build` method, but {type(self).__name__} does not"
        )
