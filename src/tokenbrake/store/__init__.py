"""Everything that is kept in Redis. The arithmetic is in `lua/`; `lua/lib/keys.lua` names the keys."""
