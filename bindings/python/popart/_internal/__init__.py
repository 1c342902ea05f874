"""Where PopART meets PopXL: `ir` is the name under which programs know the editable graph."""
