"""Trust-aware recommendation in JAX.

    data = trustjax.load_dataset("filmtrust")
    model = trustjax.fit(trustjax.SoTPSVD(rank=10), data)
    model.recommend("7", top=10)

Names are imported on first use, so that `import trustjax` is quick and changes no global setting.
"""

import lazy_loader

# The names and their homes stand once, in __init__.pyi, where type checkers read them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
