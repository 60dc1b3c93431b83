"""Local files that users give to a command, or get from one."""
