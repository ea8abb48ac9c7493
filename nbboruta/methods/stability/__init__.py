"""Stability selection (Meinshausen and Bühlmann, 2010): repeat a method on resamples."""
