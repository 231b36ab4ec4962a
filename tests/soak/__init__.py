"""Many agents and streams, under faults. docs/development/testing.md has the method."""
