"""How well a fitted model does on given rows."""
