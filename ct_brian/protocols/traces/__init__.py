"""The `traces` experiment: Shibata's Fig. 3, and the same input under warps of time."""
