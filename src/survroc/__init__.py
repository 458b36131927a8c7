"""Time-dependent ROC curves and AUC for censored survival data.

Names are imported on first use, so that `import survroc` loads neither numba nor matplotlib.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
