"""The untrusted backend. It holds no secret key, and knows nothing of the gateway's state or policy."""
