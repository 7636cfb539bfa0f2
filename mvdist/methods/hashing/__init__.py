"""Binary codes that agree across views."""
