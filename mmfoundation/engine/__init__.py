"""Run a model over a whole data set, in one process or many."""

from mmfoundation.engine.collect import collect_results_cpu, collect_results_gpu
from mmfoundation.engine.inference import multi_gpu_test, single_gpu_test

__all__ = ["collect_results_cpu", "collect_results_gpu", "multi_gpu_test", "single_gpu_test"]
