"""Pure decisions: who is calling, which conversation this is, whether it loops, and how to make it cheaper."""
