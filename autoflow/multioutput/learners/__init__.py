"""Forms of the built-in learners that fit all targets at once, under the same parameters."""

from autoflow.multioutput.learners.forest import JointExtraTrees
from autoflow.multioutput.learners.kernels import JointKernelRidge, JointTunedKernel
from autoflow.multioutput.learners.network import JointRealMLP

# By the catalogue's name of the learner that each stands in for.
JOINT_LEARNERS = {
    joint.component.name: joint
    for joint in (JointExtraTrees, JointKernelRidge, JointTunedKernel, JointRealMLP)
}
