"""Models that are safe to hand out. Loading one reaches neither the pipeline nor the state."""
