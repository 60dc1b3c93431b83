"""What is done to a call on its way to a model, and to the reply on its way back."""
