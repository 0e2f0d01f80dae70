"""Many runs through rl-zoo3, and a report on them."""
