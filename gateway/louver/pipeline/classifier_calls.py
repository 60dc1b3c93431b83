from louver.pipeline.models.classifier_calls import ClassifierCall as ClassifierCall
from louver.pipeline.models.classifier_calls import classify as classify
