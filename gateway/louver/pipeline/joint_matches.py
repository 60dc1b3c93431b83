from louver.pipeline.joint.matches import *  # noqa: F403
