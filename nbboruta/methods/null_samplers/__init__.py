"""Sample the null distribution for independent, grouped and time-ordered rows."""
