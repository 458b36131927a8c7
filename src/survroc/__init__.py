"""Time-dependent ROC curves and AUC for censored survival data.

Names are imported on first use, so that `import survroc` loads neither numba nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from survroc._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'survroc' has no attribute {name!r}")
        public = import_module("survroc._public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'survroc' has no attribute {name!r}")
        globals()[name] = getattr(public, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return import_module("survroc._public").__all__
