"""What `covey.lightning` and `covey.transformers` share."""
