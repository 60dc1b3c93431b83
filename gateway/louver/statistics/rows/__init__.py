"""The rows under an aggregate, each traced to the one person whom it is about."""
