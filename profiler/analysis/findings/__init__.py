"""Says why a program is slow. docs/findings.md describes each kind, and how to add one."""
