from louver.pipeline.models.calls import ending as ending
from louver.pipeline.models.language_calls import ModelCall as ModelCall
