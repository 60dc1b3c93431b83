from louver.pipeline.statements.exposures import *  # noqa: F403
