"""Cancellation, batching, thread limits and memory limits."""
