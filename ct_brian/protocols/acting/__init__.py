"""Learning to act with traces: the two problems that Shibata leaves open."""
