"""Recordings, and the read-outs, baselines and controls that tell cause from effect in them."""
