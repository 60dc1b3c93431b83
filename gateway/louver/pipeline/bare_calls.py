from louver.pipeline.models.bare_calls import call_bare as call_bare
from louver.pipeline.models.bare_calls import refuse_unless_assessed as refuse_unless_assessed
