"""Brian2 code objects in, operations on the IR out."""
