from autoflow.components.learners.kernel.ridge import KernelRidge, TunedKernel

__all__ = ["KernelRidge", "TunedKernel"]
