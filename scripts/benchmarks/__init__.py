"""Times both programs against their peers. Every figure is a ratio within one run on one machine;
that of several kernels is their geometric mean.
"""
