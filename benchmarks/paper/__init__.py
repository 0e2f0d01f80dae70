"""The paper's experiments, and the ablations that go with them."""
