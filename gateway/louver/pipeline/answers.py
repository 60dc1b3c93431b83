from louver.pipeline.statements.answers import *  # noqa: F403
