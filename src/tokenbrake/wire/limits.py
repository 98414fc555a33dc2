"""Every limit on what is read from the wire."""

KB = 1024
MB = 1024 * KB

MAX_BODY_BYTES = 64 * MB
"""A request body, both as sent and decompressed."""

MAX_COMMAS = 1_000_000
"""In a request body. It bounds the number of JSON values before any is built."""

MAX_HISTORY_ITEMS = 100_000

MAX_NESTING = 256
"""JSON this deep is always read. Deeper JSON is refused once it trips the interpreter's recursion guard."""

MAX_ID_CHARS = 2048
"""A model name or a provider's id. Bedrock allows an ARN of this length."""

MAX_EVENT_BYTES = 16 * MB
"""A stream event or a JSON reply. A larger one still reaches the client, and is metered from its two ends."""

EXCERPT_BYTES = 128 * KB
"""How much of each end of an oversized event is kept."""

MAX_DECODED_REPLY_BYTES = 256 * MB

MAX_TURN_CHARS = 1_000_000
"""The text of one reply that is kept for loop detection. A longer text in a request is abridged for it."""
