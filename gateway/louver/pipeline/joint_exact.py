from louver.pipeline.joint.exact import *  # noqa: F403
