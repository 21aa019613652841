"""Measuring this project's programs on a GPU host that has JAX and PyTorch, and no TensorFlow.

`pack.py` writes a folder with the programs, a corpus and the source. There, `run.py` is its
`__main__`. What runs is TensorFlow's StableHLO under JAX's XLA, not TensorFlow's runtime.
"""
