"""Delayed recall, XOR and parity in an Elman network: learning with traces beside back-propagation through time."""
