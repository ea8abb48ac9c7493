"""Selection frequencies, effects by period, and distribution drift."""
