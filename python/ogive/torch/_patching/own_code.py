"""Runs a module's own forward, in which single calls such as `F.gelu` go to our kernels."""

import functools
from typing import Any

from torch import nn

from ogive.torch import _kernels, _known, _linear, _private
from ogive.torch._patching import calls, classes
from ogive.torch._patching.recompute import saving_less


class Exchange(_private.OurMode):
    def __init__(self, fast: bool, products: bool) -> None:
        super().__init__()
        self.fast, self.products = fast, products

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, y = kwargs or {}, None
        if not _private.is_eager():
            return function(*args, **kwargs)
        if self.products and (product := _linear.as_product(function, args, kwargs)):
            weight = product.weight
            if _kernels.is_dense(weight) and weight.dtype in _kernels.PRODUCT_TYPES:
                y = calls.multiply(*product) if calls.is_large(weight) else None
            with saving_less(product.x):
                return function(*args, **kwargs) if y is None else y
        if args and getattr(function, "__name__", "") in _known.PLAIN_CALLS:
            found = _known.of_call(function, *args[1:], **kwargs)
            y = None if found is None else calls.activate(found, self.fast, args[0])
        return function(*args, **kwargs) if y is None else y


@functools.cache
def _class(base: type[nn.Module], fast: bool, products: bool) -> Any:
    mode = Exchange(fast, products)

    @functools.wraps(base.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if _private.is_in_our_mode():
            return _private.outside_our_mode(forward, self, *args, **kwargs)
        if not _private.is_eager():
            return base.forward(self, *args, **kwargs)
        with mode:
            return base.forward(self, *args, **kwargs)

    again = functools.partial(patch, fast, products)
    return classes.with_members(base, again, forward=forward, _ogive_mode=mode)


def patch(fast: bool, products: bool, module: nn.Module) -> None:
    """Stored files name this."""
    _known.load()
    classes.restore(module)
    module.__class__ = _class(type(module), fast, products)  # type: ignore[arg-type]
