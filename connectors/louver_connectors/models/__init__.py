"""The servers of models, reached over HTTP."""
