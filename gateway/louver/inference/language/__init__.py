"""Language models: personal data stays out of their prompts, and secrets out of their replies."""
