"""Bytes in, values and events out: JSON, content encodings and stream framing. Nothing here knows a provider."""
