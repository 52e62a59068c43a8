"""Makes `import mxnet` use the mxrs library. `python -m mxrs doctor` shows whether it does."""

__version__ = "0.1.0"
