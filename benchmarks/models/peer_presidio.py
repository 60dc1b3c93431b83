"""Runs Presidio, in its own environment, with its default recognizers and the spaCy model in a given folder.

Reads named lists of texts as JSON, and writes each list's findings and the CPU seconds that they took.
Texts go through its batch engine, which is its fastest way, but for the list named `singly`.
"""

import json
import sys
import time

import tldextract
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import NlpEngineProvider

# Left alone, its email recognizer fetches the list of public suffixes.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
settings = NlpEngineProvider().nlp_configuration
settings["models"] = [{"lang_code": "en", "model_name": sys.argv[1]}]
language = NlpEngineProvider(nlp_configuration=settings).create_engine()
engine = BatchAnalyzerEngine(AnalyzerEngine(nlp_engine=language))
engine.analyze_iterator(["Warm up: Ann Lee, ann@example.org, +1 212 555 0100"], "en")

outcomes = {}
for name, texts in json.load(sys.stdin).items():
    start = time.process_time()
    results = engine.analyze_iterator(texts, "en", batch_size=1 if name == "singly" else 64)
    seconds = time.process_time() - start
    found = [[(each.start, each.end, each.entity_type) for each in result] for result in results]
    outcomes[name] = {"found": found, "seconds": seconds}
json.dump(outcomes, sys.stdout)
